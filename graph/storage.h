#pragma once

#include <sinter/device.h>

#include <cstddef>
#include <memory>

namespace sinter::ir {

/// A block of memory on some device, which a subclass owns. Its contents never change while more
/// than one handle to it exists.
class Storage {
 public:
  enum class Access { read_only, writable };

  Storage(Device device, void* address, std::size_t bytes, Access access = Access::writable)
      : device_(device), address_(address), bytes_(bytes), access_(access) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  Device device() const { return device_; }
  /// The cpu and reference devices both use host memory, and can share it.
  bool is_on_host() const {
    return device_.kind() == Device::Kind::cpu || device_.kind() == Device::Kind::reference;
  }
  /// An address in the device's own space, aligned at least for the elements stored. Eight bytes
  /// can be read there even when `bytes()` is 0, because masked-off lanes read element 0.
  void* address() const { return address_; }
  std::size_t bytes() const { return bytes_; }
  /// False for memory that is not ours to change, such as a mapped file.
  bool is_writable() const { return access_ == Access::writable; }
  /// Whether it is part of a mapped file, whose pages take no memory until they are read.
  virtual bool is_mapped() const { return false; }
  /// For a mapped file: gives back the memory of a part, which can still be read.
  virtual void release_pages(std::size_t /*offset*/, std::size_t /*bytes*/) const {}

 private:
  Device device_;
  void* address_;
  std::size_t bytes_;
  Access access_;
};

using StoragePtr = std::shared_ptr<Storage>;

inline constexpr std::size_t huge_page = std::size_t{2} << 20;

/// Uninitialized host memory, aligned to 64 bytes. Throws if there is none.
StoragePtr allocate_host(std::size_t bytes);

}  // namespace sinter::ir
