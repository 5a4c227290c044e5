#include "targets/cpu/object_loader.h"

#include <elf.h>
#include <gmock/gmock.h>

#include <fstream>

#include "tests/targets/target_helpers.h"

namespace sinter::targets {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Writes an object with one function, `entry`, a constant that holds 1234 and a zeroed variable.
struct TinyObject {
  enum Section : std::uint8_t { text = 1, constants, zeros, strings, symbol_table, relocations };
  enum Symbol : std::uint8_t { entry = 1, constant, variable, import };

  std::string code;
  std::vector<Elf64_Rela> fixes;
  std::string import_name = "cbrt";
  int import_binding = STB_GLOBAL;
  std::uint64_t text_flags = SHF_ALLOC | SHF_EXECINSTR | SHF_GROUP;

  std::string bytes() const {
    const auto symbol = [](Elf64_Word name, int binding, int type, Elf64_Section section) {
      return bytes_of(Elf64_Sym{name, static_cast<unsigned char>(ELF64_ST_INFO(binding, type)), 0,
                                section, 0, 0});
    };
    const std::string symbols =
        symbol(0, STB_LOCAL, STT_NOTYPE, SHN_UNDEF) + symbol(1, STB_WEAK, STT_FUNC, text) +
        symbol(0, STB_GLOBAL, STT_OBJECT, constants) + symbol(0, STB_GLOBAL, STT_OBJECT, zeros) +
        symbol(7, import_binding, STT_NOTYPE, SHN_UNDEF);
    std::string table;
    for (const Elf64_Rela& fix : fixes) table += bytes_of(fix);

    std::string body;
    std::string headers = bytes_of(Elf64_Shdr{});
    const auto add = [&](Elf64_Word type, std::uint64_t flags, const std::string& contents,
                         Elf64_Word link = 0, Elf64_Word info = 0) {
      headers += bytes_of(Elf64_Shdr{0, type, flags, 0, sizeof(Elf64_Ehdr) + body.size(),
                                     contents.size(), link, info, 64, 0});
      body += contents;
    };
    add(SHT_PROGBITS, text_flags, code);
    add(SHT_PROGBITS, SHF_ALLOC, bytes_of(std::int64_t{1234}));
    add(SHT_NOBITS, SHF_ALLOC | SHF_WRITE, "not read");
    add(SHT_STRTAB, 0, "\0entry\0"s + import_name + '\0');
    add(SHT_SYMTAB, 0, symbols, strings, entry);
    add(SHT_RELA, 0, table, symbol_table, text);
    const Elf64_Ehdr header{
        .e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_REL,
        .e_machine = EM_X86_64,
        .e_shoff = sizeof(Elf64_Ehdr) + body.size(),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = relocations + 1};
    return bytes_of(header) + body + headers;
  }
};

/// Machine code with one hole in it, which a relocation of `type` fills.
TinyObject with_hole(const std::string& before, std::uint32_t type, std::uint64_t symbol,
                     const std::string& after) {
  const bool is_absolute = type == R_X86_64_64 || type == R_X86_64_32 || type == R_X86_64_32S;
  return {before + std::string(type == R_X86_64_64 ? 8 : 4, '\0') + after,
          {{before.size(), ELF64_R_INFO(symbol, type), is_absolute ? 0 : -4}}};
}

/// jmp import
TinyObject tail_call() {
  return with_hole("\xe9", R_X86_64_PLT32, TinyObject::import, "");
}

template <class Result, class... Arguments>
Result call(const TinyObject& object, Arguments... arguments) {
  const LoadedObject loaded(object.bytes(), "entry");
  return reinterpret_cast<Result (*)(Arguments...)>(loaded.entry())(arguments...);
}

std::string load_error(const std::string& bytes, const char* entry = "entry") {
  return error_from([&] { LoadedObject(bytes, entry); });
}

TEST(ObjectLoader, EachRelocationReachesAConstant) {
  // Each instruction puts the address in rax; then: mov rax, [rax]; ret
  const std::vector<std::pair<const char*, std::uint32_t>> cases{
      {"\x48\xb8", R_X86_64_64},           {"\xb8", R_X86_64_32},
      {"\x48\xc7\xc0", R_X86_64_32S},      {"\x48\x8d\x05", R_X86_64_PC32},
      {"\x48\x8b\x05", R_X86_64_GOTPCREL}, {"\x48\x8b\x05", R_X86_64_REX_GOTPCRELX}};
  for (const auto& [instruction, type] : cases) {
    const TinyObject object = with_hole(instruction, type, TinyObject::constant, "\x48\x8b\0\xc3"s);
    EXPECT_EQ(call<std::int64_t>(object), 1234) << "type " << type;
  }
}

TEST(ObjectLoader, ImportsComeFromLibmAndLibc) {
  EXPECT_DOUBLE_EQ(call<double>(tail_call(), 27.0), 3.0);
  TinyObject through_table = with_hole("\xff\x25", R_X86_64_GOTPCRELX, TinyObject::import, "");
  through_table.import_name = "strlen";
  EXPECT_EQ(call<std::size_t>(through_table, "seven.."), 7U);
}

TEST(ObjectLoader, VariablesStartAtZeroAndCanBeWritten) {
  // lea rdx, variable; inc qword [rdx]; mov rax, [rdx]; ret
  EXPECT_EQ(call<std::int64_t>(with_hole("\x48\x8d\x15", R_X86_64_PC32, TinyObject::variable,
                                         "\x48\xff\x02\x48\x8b\x02\xc3")),
            1);
}

TEST(ObjectLoader, OnlyAWeakImportMayBeMissing) {
  TinyObject object = with_hole("\x48\x8b\x05", R_X86_64_GOTPCREL, TinyObject::import, "\xc3");
  object.import_name = "halide_malloc";
  EXPECT_THAT(load_error(object.bytes()), HasSubstr("imports halide_malloc"));
  object.import_binding = STB_WEAK;
  EXPECT_EQ(call<void*>(object), nullptr);
}

TEST(ObjectLoader, CodeIsNotWritable) {
  const LoadedObject loaded(tail_call().bytes(), "entry");
  const auto address = reinterpret_cast<std::uintptr_t>(loaded.entry());
  std::ifstream maps("/proc/self/maps");
  std::string permissions;
  for (std::string line; std::getline(maps, line);) {
    if (std::stoull(line, nullptr, 16) <= address) permissions = line.substr(line.find(' ') + 1, 3);
  }
  EXPECT_EQ(permissions, "r-x");

  TinyObject object = tail_call();
  object.text_flags |= SHF_WRITE;
  EXPECT_THAT(load_error(object.bytes()), HasSubstr("both writable and executable"));
}

TEST(ObjectLoader, FaultsAreNamed) {
  EXPECT_THAT(load_error("<html>"), HasSubstr("not an ELF file"));
  EXPECT_THAT(load_error(tail_call().bytes(), "other"), HasSubstr("no function named other"));
  TinyObject object = tail_call();
  object.fixes[0].r_offset = 2;
  EXPECT_THAT(load_error(object.bytes()), HasSubstr("outside its section"));
  object = tail_call();
  object.fixes[0].r_addend = std::int64_t{1} << 40;
  EXPECT_THAT(load_error(object.bytes()), HasSubstr("out of reach"));
  EXPECT_THAT(load_error(with_hole("", R_X86_64_TPOFF32, TinyObject::constant, "").bytes()),
              HasSubstr("unsupported type"));
}

TEST(ObjectLoader, DamageThrowsOrIsHarmless) {
  const std::string whole = tail_call().bytes();
  int refused = 0;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    EXPECT_THAT(load_error(whole.substr(0, i)), HasSubstr("cannot load")) << "cut at " << i;
    for (const char value : {'\0', '\x02', '\x7f', '\xff'}) {
      std::string damaged = whole;
      damaged[i] = value;
      if (load_error(damaged).starts_with("cannot load")) ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace sinter::targets
