#pragma once

#include <array>
#include <cstdint>

/// As much of Windows's object format as a library needs.
namespace sinter::targets::aot::coff {

struct FileHeader {
  std::uint16_t machine = 0x8664;  ///< x86-64
  std::uint16_t sections = 0;
  std::uint32_t time = 0;
  std::uint32_t symbols_at = 0;
  std::uint32_t symbols = 0;
  std::uint16_t optional_header_bytes = 0;
  std::uint16_t flags = 0;
};

struct Section {
  static constexpr std::uint32_t has_data = 0x40;
  static constexpr std::uint32_t is_aligned_to_64 = 0x0070'0000;
  static constexpr std::uint32_t is_readable = 0x4000'0000;

  std::array<char, 8> name{};
  std::uint32_t virtual_bytes = 0;
  std::uint32_t virtual_address = 0;
  std::uint32_t bytes = 0;
  std::uint32_t contents_at = 0;
  std::uint32_t relocations_at = 0;
  std::uint32_t lines_at = 0;
  std::uint16_t relocations = 0;
  std::uint16_t lines = 0;
  std::uint32_t flags = 0;
};

/// The names follow the last of these. They start with their size, which counts itself.
struct [[gnu::packed]] Symbol {
  static constexpr std::uint8_t external = 2;

  /// A name of at most 8 bytes stands in place of these two.
  std::uint32_t zeros = 0;
  std::uint32_t name_at = 0;
  std::uint32_t value = 0;
  std::uint16_t section = 0;  ///< From 1.
  std::uint16_t type = 0;
  std::uint8_t storage = 0;
  std::uint8_t auxiliary_entries = 0;
};

}  // namespace sinter::targets::aot::coff
