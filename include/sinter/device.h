#pragma once

#include <sinter/export.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace sinter {

/// Where a tensor lives and its operations run.
class SINTER_API Device {
 public:
  enum class Kind : std::uint8_t { cpu, cuda, reference, vulkan, remote };

  constexpr Device() = default;
  constexpr explicit Device(Kind kind, int index = 0) : kind_(kind), index_(index) {}
  /// Reads "cpu", "cuda", "cuda:N", "vulkan", "vulkan:N", "reference" or "remote:HOST:PORT". Throws
  /// for anything else.
  explicit Device(std::string_view name);

  static constexpr Device cpu() { return Device(Kind::cpu); }
  static constexpr Device cuda(int index = 0) { return Device(Kind::cuda, index); }
  static constexpr Device vulkan(int index = 0) { return Device(Kind::vulkan, index); }
  /// The interpreter that other devices are tested against: plain loops, and slow.
  static constexpr Device reference() { return Device(Kind::reference); }
  /// The device of the `sinter serve` that listens at "HOST:PORT". It is reached at its first use.
  static Device remote(std::string_view address);

  constexpr Kind kind() const { return kind_; }
  constexpr int index() const { return index_; }
  friend constexpr bool operator==(const Device&, const Device&) = default;

 private:
  Kind kind_ = Kind::cpu;
  int index_ = 0;
};

SINTER_API std::string to_string(const Device& device);

}  // namespace sinter
