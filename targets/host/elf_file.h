#pragma once

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

namespace sinter::targets {

/// A view of a little-endian, 64-bit ELF file. Whatever would reach outside it throws.
class ElfFile {
 public:
  explicit ElfFile(std::string_view bytes);

  const Elf64_Ehdr& header() const { return header_; }
  std::vector<Elf64_Shdr> sections() const;
  std::vector<Elf64_Phdr> segments() const;

  std::string_view range(std::uint64_t offset, std::uint64_t size) const;
  std::string_view contents(const Elf64_Shdr& section) const {
    return range(section.sh_offset, section.sh_size);
  }
  /// The string at `offset` in the string table `table`.
  std::string_view string(const Elf64_Shdr& table, std::uint64_t offset) const;

  /// Copies, because the file may lie at any alignment.
  template <class T>
  static std::vector<T> entries(std::string_view bytes) {
    std::vector<T> result(bytes.size() / sizeof(T));
    if (!result.empty()) std::memcpy(result.data(), bytes.data(), result.size() * sizeof(T));
    return result;
  }

 private:
  std::string_view bytes_;
  Elf64_Ehdr header_{};
};

}  // namespace sinter::targets
