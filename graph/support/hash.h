#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace sinter {

/// A 128-bit digest, wide enough to stand for its content in a cache.
struct Hash {
  std::uint64_t high = 0;
  std::uint64_t low = 0;
  friend auto operator<=>(const Hash&, const Hash&) = default;
};

/// 32 hexadecimal digits.
std::string to_string(const Hash& hash);
Hash hash_bytes(std::string_view bytes);

/// Collects values into a digest that is the same in every process. Sequences carry their length,
/// so different contents never run together into the same bytes.
class Hasher {
 public:
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  void add(T value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void add(std::string_view value) {
    add(value.size());
    bytes_.append(value);
  }
  void add(const Hash& value) {
    add(value.high);
    add(value.low);
  }
  template <class T>
  void add(const std::vector<T>& values) {
    add(values.size());
    for (const T& value : values) add(value);
  }
  /// Any other type supplies `hash_into(Hasher&, const T&)`.
  template <class T>
    requires std::is_class_v<T> &&
             requires(Hasher& hasher, const T& value) { hash_into(hasher, value); }
  void add(const T& value) {
    hash_into(*this, value);
  }

  template <class... T>
  void add_all(const T&... values) {
    (add(values), ...);
  }

  Hash finish() const { return hash_bytes(bytes_); }

 private:
  std::string bytes_;
};

template <class... T>
Hash hash_of(const T&... values) {
  Hasher hasher;
  hasher.add_all(values...);
  return hasher.finish();
}

}  // namespace sinter

template <>
struct std::hash<sinter::Hash> {
  std::size_t operator()(const sinter::Hash& digest) const noexcept { return digest.low; }
};
