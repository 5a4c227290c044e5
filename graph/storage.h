#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "graph/device_traits.h"

namespace sinter::ir {

class Storage;
using StoragePtr = std::shared_ptr<Storage>;

/// Another order for the bytes of a storage, from which they can be had back exactly.
struct Packing {
  std::size_t packed_bytes = 0;
  std::function<void(const void* plain, void* packed)> pack;
  std::function<void(const void* packed, void* plain)> unpack;
};

/// Where memory lies on a device. Only that device knows what the handle means.
struct Location {
  void* handle = nullptr;
  std::size_t offset = 0;
};

/// A block of memory on some device, which a subclass owns. Its contents never change while more
/// than one handle to it exists.
///
/// A packed form may stand in for a large block of host memory, whose pages are then given back.
/// Each way to get the address brings the contents back, and says how long they have to stay.
class Storage {
 public:
  enum class Access { read_only, writable };
  /// An address that is valid while this lives. It does not keep the storage alive.
  using Loan = std::shared_ptr<void>;

  /// For memory that has an address in this process, which is then its handle too.
  Storage(Device device, void* address, std::size_t bytes, Access access = Access::writable)
      : device_(device),
        location_{address, 0},
        address_(address),
        bytes_(bytes),
        access_(access),
        is_replaceable_(bytes >= least_replaced && access == Access::writable && is_on_host()) {}
  /// For memory that has none.
  Storage(Device device, const Location& location, std::size_t bytes)
      : Storage(device, nullptr, bytes) {
    location_ = location;
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  Device device() const { return device_; }
  bool is_on_host() const { return traits_of(device_).is_on_host; }
  std::size_t bytes() const { return bytes_; }
  /// For its device.
  const Location& location() const { return location_; }

  /// Null if it has none. Otherwise it is in the device's own space, aligned at least for the
  /// elements stored. Eight bytes can be read there even when `bytes()` is 0, because masked-off
  /// lanes read element 0. It is valid while the storage lives, so a packed form is a second copy
  /// from then on.
  void* address() const { return is_replaceable_ ? lasting_address() : address_; }
  /// For its maker, before it is handed on.
  void* address_to_fill() { return address_; }
  /// For a reader that is likely to come again, such as a kernel.
  Loan borrow() const { return is_replaceable_ ? lend() : Loan(Loan(), address_); }
  /// For one reading. If a packed form stands in, this is a copy that goes with the loan.
  Loan peek() const { return is_replaceable_ ? lend_or_unpack() : borrow(); }

  /// False for memory that is not ours to change, such as a mapped file, and once it is sealed.
  bool is_writable() const { return access_ == Access::writable && identity_ == 0; }
  /// Ends updates in place, and gives a number that stands for these contents alone, for good.
  std::uint64_t seal() const;

  /// Whether it is part of a mapped file, whose pages take no memory until they are read.
  virtual bool is_mapped() const { return false; }
  /// Whether a packed form would take its place in memory.
  bool is_replaceable() const { return is_replaceable_ || is_mapped(); }
  /// Seals `plain`, which is on the host, and gives its packed form. That stands in for it, unless
  /// another does.
  static StoragePtr pack(const StoragePtr& plain, Packing packing);

 private:
  class PackedForm;
  static constexpr std::size_t least_replaced = std::size_t{256} << 10;

  void* lasting_address() const;
  Loan lend() const;
  Loan lend_or_unpack() const;
  void open_loan() const;
  void close_loan() const;
  void give_way_if_unread() const;
  void bring_back() const;
  void forget_unused_form() const;

  Device device_;
  Location location_;
  void* address_;
  std::size_t bytes_;
  Access access_;
  bool is_replaceable_;
  /// Its pages are given back, or will be when the last loan ends.
  mutable std::atomic<bool> is_giving_way_ = false;
  mutable std::atomic<std::uint64_t> loans_ = 0;
  mutable std::atomic<std::uint64_t> identity_ = 0;
  mutable std::shared_ptr<PackedForm> packed_;
};

inline constexpr std::size_t huge_page = std::size_t{2} << 20;

/// Uninitialized host memory, aligned to 64 bytes. Throws if there is none.
StoragePtr allocate_host(std::size_t bytes);

/// Gives back the whole pages within a range. They then read as zeros, or as the file that is
/// mapped there. False if it cannot.
bool discard_pages(const void* start, std::size_t bytes);

}  // namespace sinter::ir
