#include "targets/aot/data_object.h"

#include <elf.h>

#include <array>
#include <bit>

#include "targets/aot/coff.h"

namespace sinter::targets::aot {
namespace {

constexpr auto alignment_power =
    static_cast<std::uint32_t>(std::countr_zero(std::uint64_t{data_alignment}));

Pieces joined(std::string head, const Pieces& contents, std::string tail = {}) {
  Pieces file;
  file.add(std::move(head));
  file.add(contents);
  file.add(std::move(tail));
  return file;
}

Pieces elf_object(bool is_arm, const std::string& symbol, const Pieces& contents) {
  enum Section : std::uint8_t { none, constants, symbols, names, stack_note, section_count };
  std::string strings(1, '\0');
  const auto add_name = [&](const std::string& name) {
    const auto offset = static_cast<std::uint32_t>(strings.size());
    strings.append(name).push_back('\0');
    return offset;
  };
  const auto bytes = static_cast<std::uint64_t>(contents.size());
  const std::array<Elf64_Sym, 2> table{
      {{},
       {add_name(symbol), ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), STV_HIDDEN, constants, 0, bytes}}};
  std::array<Elf64_Shdr, section_count> sections{};
  constexpr std::uint64_t table_at = sizeof(Elf64_Ehdr) + sizeof sections;
  sections[symbols] = {.sh_name = add_name(".symtab"),
                       .sh_type = SHT_SYMTAB,
                       .sh_offset = table_at,
                       .sh_size = sizeof table,
                       .sh_link = names,
                       .sh_info = 1,
                       .sh_addralign = 8,
                       .sh_entsize = sizeof(Elf64_Sym)};
  // Without this note, linkers make the stack executable.
  sections[stack_note] = {.sh_name = add_name(".note.GNU-stack"), .sh_type = SHT_PROGBITS};
  sections[constants] = {.sh_name = add_name(".rodata"),
                         .sh_type = SHT_PROGBITS,
                         .sh_flags = SHF_ALLOC,
                         .sh_size = bytes,
                         .sh_addralign = data_alignment};
  sections[names] = {
      .sh_name = add_name(".strtab"), .sh_type = SHT_STRTAB, .sh_offset = table_at + sizeof table};
  sections[names].sh_size = strings.size();
  sections[constants].sh_offset = aligned(
      static_cast<std::int64_t>(sections[names].sh_offset + strings.size()), data_alignment);

  std::string head;
  append(head, Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                                      EV_CURRENT},
                          .e_type = ET_REL,
                          .e_machine = static_cast<Elf64_Half>(is_arm ? EM_AARCH64 : EM_X86_64),
                          .e_version = EV_CURRENT,
                          .e_shoff = sizeof(Elf64_Ehdr),
                          .e_ehsize = sizeof(Elf64_Ehdr),
                          .e_shentsize = sizeof(Elf64_Shdr),
                          .e_shnum = section_count,
                          .e_shstrndx = names});
  append(head, sections);
  append(head, table);
  head.append(strings).resize(sections[constants].sh_offset);
  return joined(head, contents);
}

Pieces coff_object(const std::string& symbol, const Pieces& contents) {
  using coff::Section;
  constexpr std::uint32_t contents_at = sizeof(coff::FileHeader) + sizeof(Section);
  const auto bytes = static_cast<std::uint32_t>(contents.size());
  std::string head;
  append(head, coff::FileHeader{.sections = 1, .symbols_at = contents_at + bytes, .symbols = 1});
  append(head,
         Section{.name = {".rdata"},
                 .bytes = bytes,
                 .contents_at = contents_at,
                 .flags = Section::has_data | Section::is_aligned_to_64 | Section::is_readable});
  std::string tail;
  constexpr std::uint32_t size_bytes = 4;
  append(tail,
         coff::Symbol{.name_at = size_bytes, .section = 1, .storage = coff::Symbol::external});
  append(tail, static_cast<std::uint32_t>(size_bytes + symbol.size() + 1));
  return joined(head, contents, tail + symbol + '\0');
}

Pieces macho_object(bool is_arm, const std::string& symbol, const Pieces& contents) {
  using Name = std::array<char, 16>;
  enum Command : std::uint32_t { symbol_table = 0x2, segment = 0x19, build_version = 0x32 };
  constexpr std::uint32_t header_bytes = 32;
  constexpr std::uint32_t segment_bytes = 72 + 80;
  constexpr std::uint32_t other_bytes = 24;
  constexpr std::uint32_t command_bytes = segment_bytes + 2 * other_bytes;
  constexpr std::uint32_t entry_bytes = 16;
  const auto contents_at =
      static_cast<std::uint32_t>(aligned(header_bytes + command_bytes, data_alignment));
  const auto bytes = static_cast<std::uint64_t>(contents.size());
  const auto table_at = static_cast<std::uint32_t>(contents_at + aligned(contents.size(), 8));
  std::string names = '\0' + ("_" + symbol);
  names.resize(aligned(std::ssize(names) + 1, 8));

  std::string head;
  const auto words = [&](std::initializer_list<std::uint32_t> all) {
    for (const std::uint32_t word : all) append(head, word);
  };
  const auto longs = [&](std::initializer_list<std::uint64_t> all) {
    for (const std::uint64_t word : all) append(head, word);
  };
  // The magic number, the processor and its subtype, "an object", and its commands.
  words({0xfeed'facf, is_arm ? 0x0100'000cU : 0x0100'0007U, is_arm ? 0U : 3U, 1, 3, command_bytes,
         0, 0});
  words({segment, segment_bytes});
  append(head, Name{});
  longs({0, bytes, contents_at, bytes});
  constexpr std::uint32_t any_access = 7;
  words({any_access, any_access, /*sections=*/1, 0});
  append(head, Name{"__const"});
  append(head, Name{"__TEXT"});
  longs({0, bytes});
  words({contents_at, alignment_power, 0, 0, 0, 0, 0, 0});
  constexpr std::uint32_t macos = 1;
  constexpr std::uint32_t version_12 = 12 << 16;
  words({build_version, other_bytes, macos, version_12, 0, 0});
  words({symbol_table, other_bytes, table_at, 1, table_at + entry_bytes,
         static_cast<std::uint32_t>(names.size())});
  head.resize(contents_at);

  std::string tail(table_at - contents_at - bytes, '\0');
  constexpr std::uint16_t hidden_in_first_section = 0x011f;
  append(tail, std::uint32_t{1});
  append(tail, std::uint32_t{hidden_in_first_section});
  append(tail, std::uint64_t{0});
  return joined(head, contents, tail + names);
}

/// WebAssembly's binary format, with the custom section of its tool conventions.
namespace wasm {

std::string bytes(std::initializer_list<int> values) {
  return {values.begin(), values.end()};
}

/// LEB128.
std::string number(std::uint64_t value) {
  std::string encoded;
  for (; value >= 0x80; value >>= 7) encoded.push_back(static_cast<char>(value | 0x80));
  encoded.push_back(static_cast<char>(value));
  return encoded;
}

std::string sized(const std::string& contents) {
  return number(contents.size()) + contents;
}

/// A section, or a part of one, that lists one item.
std::string list_of_one(int id, const std::string& item) {
  return bytes({id}) + sized(number(1) + item);
}

Pieces object(const std::string& symbol, const Pieces& contents) {
  enum Section : std::uint8_t { custom = 0, imports = 2, data = 11 };
  enum Linking : std::uint8_t { segment_table = 5, symbol_table = 8 };
  constexpr int page_bytes = 1 << 16;
  constexpr int linking_version = 2;
  constexpr int data_symbol = 1;
  constexpr int hidden = 4;
  // One active segment, at `i32.const 0`.
  const std::string segment_head = bytes({1, 0, 0x41, 0, 0x0b}) + number(contents.size());
  const std::string head =
      bytes({0, 'a', 's', 'm', 1, 0, 0, 0}) +
      list_of_one(imports, sized("env") + sized("__linear_memory") + bytes({2, 0}) +
                               number(contents.size() / page_bytes + 1)) +
      bytes({data}) + number(segment_head.size() + contents.size()) + segment_head;
  const std::string linking =
      sized("linking") + bytes({linking_version}) +
      list_of_one(symbol_table, bytes({data_symbol, hidden}) + sized(symbol) + bytes({0, 0}) +
                                    number(contents.size())) +
      list_of_one(segment_table, sized(".rodata." + symbol) + bytes({alignment_power, 0}));
  return joined(head, contents, bytes({custom}) + sized(linking));
}

}  // namespace wasm
}  // namespace

Pieces data_object(const Platform& platform, const std::string& symbol, const Pieces& contents) {
  if (platform.host() == Architecture::wasm32) return wasm::object(symbol, contents);
  const bool is_arm = platform.host() == Architecture::aarch64;
  switch (platform.system) {
    case System::windows: return coff_object(symbol, contents);
    case System::macos: return macho_object(is_arm, symbol, contents);
    case System::gnu_linux: break;
  }
  return elf_object(is_arm, symbol, contents);
}

}  // namespace sinter::targets::aot
