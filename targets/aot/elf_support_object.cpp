#include <elf.h>

#include <array>

#include "targets/aot/stored_tensors.h"
#include "targets/aot/support_object.h"

namespace sinter::targets::aot {
namespace {

namespace support = schedulers::driver::support;

/// Each of the first three after `none` has a symbol of the same number.
enum Section : std::uint8_t {
  none,
  code,
  constants,
  variables,
  relocations,
  symbols,
  names,
  stack_note,
  section_count
};

struct Relocation {
  std::uint64_t offset = 0;
  std::uint32_t type = 0;
  Section target = none;
  std::int64_t addend = 0;
};

struct Function {
  const char* name;
  std::string instructions;
  std::vector<Relocation> relocations = {};
};

template <class Unit>
std::string encode(std::initializer_list<Unit> units) {
  std::string bytes;
  for (const Unit unit : units) append(bytes, unit);
  return bytes;
}

std::vector<Function> x86_64_functions() {
  const auto bytes = encode<std::uint8_t>;
  const std::string give_address = bytes({0x48, 0x8d, 0x05, 0, 0, 0, 0,  // lea rax, [rip + ...]
                                          0xc3});                        // ret
  return {{support::embedded_weights, give_address, {{3, R_X86_64_PC32, constants, -4}}},
          {support::static_byte, give_address, {{3, R_X86_64_PC32, variables, -4}}},
          {support::call_hook, bytes({0x41, 0xff, 0xe0})},           // jmp r8
          {support::fetch_add, bytes({0x48, 0x89, 0xf0,              // mov rax, rsi
                                      0xf0, 0x48, 0x0f, 0xc1, 0x07,  // lock xadd [rdi], rax
                                      0xc3})},                       // ret
          {support::cpuid, bytes({0x53,                              // push rbx
                                  0x89, 0xf8,                        // mov eax, edi
                                  0x31, 0xc9,                        // xor ecx, ecx
                                  0x0f, 0xa2,                        // cpuid
                                  0x89, 0x06,                        // mov [rsi], eax
                                  0x89, 0x5e, 0x04,                  // mov [rsi + 4], ebx
                                  0x89, 0x4e, 0x08,                  // mov [rsi + 8], ecx
                                  0x89, 0x56, 0x0c,                  // mov [rsi + 12], edx
                                  0x5b,                              // pop rbx
                                  0xc3})},                           // ret
          {support::xgetbv, bytes({0x31, 0xc9,                       // xor ecx, ecx
                                   0x0f, 0x01, 0xd0,                 // xgetbv
                                   0xc3})}};                         // ret
}

std::vector<Function> aarch64_functions() {
  const auto words = encode<std::uint32_t>;
  return {{support::embedded_weights,
           words({0x90000000,    // adrp x0, ...
                  0x91000000,    // add x0, x0, ...
                  0xd65f03c0}),  // ret
           {{0, R_AARCH64_ADR_PREL_PG_HI21, constants}, {4, R_AARCH64_ADD_ABS_LO12_NC, constants}}},
          {support::call_hook, words({0xaa0403f0,      // mov x16, x4
                                      0xd61f0200})},   // br x16
          {support::fetch_add, words({0xc85f7c02,      // again: ldxr x2, [x0]
                                      0x8b010043,      // add x3, x2, x1
                                      0xc8047c03,      // stxr w4, x3, [x0]
                                      0x35ffffa4,      // cbnz w4, again
                                      0xaa0203e0,      // mov x0, x2
                                      0xd65f03c0})}};  // ret
}

class ElfWriter {
 public:
  ElfWriter() {
    append(symbols_, Elf64_Sym{});
    for (const Section section : {code, constants, variables}) {
      append(symbols_,
             Elf64_Sym{.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION), .st_shndx = section});
    }
  }

  void add_function(const std::string& symbol, const Function& function) {
    append(symbols_, Elf64_Sym{add_name(symbol), ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_HIDDEN,
                               code, code_.size(), function.instructions.size()});
    for (const Relocation& relocation : function.relocations) {
      append(relocations_,
             Elf64_Rela{code_.size() + relocation.offset,
                        ELF64_R_INFO(relocation.target, relocation.type), relocation.addend});
    }
    code_ += function.instructions;
  }

  Pieces finish(std::uint16_t machine, const Pieces& weights) {
    describe(code, ".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, 16);
    describe(constants, ".rodata", SHT_PROGBITS, SHF_ALLOC, tensor_alignment);
    describe(variables, ".bss", SHT_NOBITS, SHF_ALLOC | SHF_WRITE, 1).sh_size = 1;
    describe_table(relocations, ".rela.text", SHT_RELA, sizeof(Elf64_Rela), symbols, code);
    describe_table(symbols, ".symtab", SHT_SYMTAB, sizeof(Elf64_Sym), names, variables + 1);
    describe(names, ".strtab", SHT_STRTAB, 0, 1);
    // Without this note, linkers make the stack executable.
    describe(stack_note, ".note.GNU-stack", SHT_PROGBITS, 0, 1);

    Pieces body;
    const auto place = [&](Section section, const auto& contents) {
      body.pad_to(aligned(body.size(), tensor_alignment));
      sections_[section].sh_offset = sizeof(Elf64_Ehdr) + sizeof sections_ + body.size();
      sections_[section].sh_size = contents.size();
      body.add(contents);
    };
    place(code, code_);
    place(relocations, relocations_);
    place(symbols, symbols_);
    place(names, names_);
    place(constants, weights);

    std::string head;
    append(head, Elf64_Ehdr{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                                        EV_CURRENT},
                            .e_type = ET_REL,
                            .e_machine = machine,
                            .e_version = EV_CURRENT,
                            .e_shoff = sizeof(Elf64_Ehdr),
                            .e_ehsize = sizeof(Elf64_Ehdr),
                            .e_shentsize = sizeof(Elf64_Shdr),
                            .e_shnum = section_count,
                            .e_shstrndx = names});
    append(head, sections_);
    Pieces file;
    file.add(head);
    file.add(body);
    return file;
  }

 private:
  std::uint32_t add_name(const std::string& name) {
    const auto offset = static_cast<std::uint32_t>(names_.size());
    names_.append(name).push_back('\0');
    return offset;
  }

  Elf64_Shdr& describe(Section section, const char* name, std::uint32_t type, std::uint64_t flags,
                       std::uint64_t alignment) {
    return sections_[section] = {.sh_name = add_name(name),
                                 .sh_type = type,
                                 .sh_flags = flags,
                                 .sh_addralign = alignment};
  }
  void describe_table(Section section, const char* name, std::uint32_t type,
                      std::uint64_t entry_bytes, Section link, std::uint32_t info) {
    Elf64_Shdr& table = describe(section, name, type, 0, 8);
    table.sh_entsize = entry_bytes;
    table.sh_link = link;
    table.sh_info = info;
  }

  std::array<Elf64_Shdr, section_count> sections_{};
  std::string code_;
  std::string relocations_;
  std::string symbols_;
  std::string names_{'\0'};
};

}  // namespace

ObjectFile elf_support_object(const schedulers::driver::Source& driver, const Pieces& weights) {
  const bool is_arm = driver.host() == schedulers::Architecture::aarch64;
  ObjectFile object{.name = "support.o"};
  ElfWriter writer;
  for (const Function& function : is_arm ? aarch64_functions() : x86_64_functions()) {
    writer.add_function(object.symbols.emplace_back(driver.internal(function.name)), function);
  }
  object.contents = writer.finish(is_arm ? EM_AARCH64 : EM_X86_64, weights);
  return object;
}

}  // namespace sinter::targets::aot
