#include "targets/host/elf_file.h"

#include "graph/support/fail.h"

namespace sinter::targets {

ElfFile::ElfFile(std::string_view bytes) : bytes_(bytes) {
  if (!bytes.starts_with(ELFMAG)) fail("not an ELF file");
  std::memcpy(&header_, range(0, sizeof header_).data(), sizeof header_);
  if (header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_ident[EI_DATA] != ELFDATA2LSB ||
      (header_.e_shnum != 0 && header_.e_shentsize != sizeof(Elf64_Shdr)) ||
      (header_.e_phnum != 0 && header_.e_phentsize != sizeof(Elf64_Phdr))) {
    fail("not a little-endian, 64-bit ELF file");
  }
}

std::vector<Elf64_Shdr> ElfFile::sections() const {
  return entries<Elf64_Shdr>(range(header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr)));
}

std::vector<Elf64_Phdr> ElfFile::segments() const {
  return entries<Elf64_Phdr>(range(header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr)));
}

std::string_view ElfFile::range(std::uint64_t offset, std::uint64_t size) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset) {
    fail("the ELF file is cut off: it has {} bytes, and refers to {} at offset {}", bytes_.size(),
         size, offset);
  }
  return bytes_.substr(offset, size);
}

std::string_view ElfFile::string(const Elf64_Shdr& table, std::uint64_t offset) const {
  const std::string_view strings = contents(table);
  const std::size_t end = strings.find('\0', offset);
  if (end == std::string_view::npos) fail("the ELF file has a name outside its string table");
  return strings.substr(offset, end - offset);
}

}  // namespace sinter::targets
