#include "graph/io/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>
#include <vector>

#include "graph/io/input_file.h"
#include "graph/io/limits.h"
#include "graph/io/view_storage.h"
#include "graph/support/fail.h"
#include "graph/types/dtype.h"

namespace sinter::ir {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
/// A header of the greatest rank takes a few hundred bytes.
constexpr std::uint64_t longest_npy_header = 1 << 16;

/// Such as "f4", without the order of bytes.
std::string type_code(DType dtype) {
  const char kind = dtype == boolean           ? 'b'
                    : is_floating(dtype)       ? 'f'
                    : is_complex(dtype)        ? 'c'
                    : is_signed_integer(dtype) ? 'i'
                                               : 'u';
  return text("{}{}", kind, size_of(dtype));
}

struct Header {
  TensorType type;
  bool is_big_endian = false;
  bool is_column_major = false;
};

/// Reads the Python dictionary that describes an array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    expect("{");
    int seen = 0;
    while (!accept("}")) {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        parse_dtype();
        seen |= 1;
      } else if (key == "fortran_order") {
        header_.is_column_major = accept("True");
        if (!header_.is_column_major) expect("False");
        seen |= 2;
      } else if (key == "shape") {
        parse_shape();
        seen |= 4;
      } else {
        fail("its header has the unknown key '{}'", key);
      }
      accept(",");
    }
    if (seen != 7) fail("its header lacks descr, fortran_order or shape");
    header_.type = checked_type(header_.type.dtype, extents_);
    return header_;
  }

 private:
  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) fail("its header is damaged: expected {}", token);
  }

  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view contents = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(contents.size());
    expect(quote);
    return contents;
  }

  void parse_dtype() {
    if (accept("[")) fail("it holds a structured array; save each field as an array of its own");
    const std::string_view description = quoted();
    header_.is_big_endian = description.starts_with('>');
    const std::string_view code = description.substr(description.find_first_of("<>|=") == 0);
    for (const DType dtype : all_dtypes) {
      if (dtype == bf16 || type_code(dtype) != code) continue;
      header_.type.dtype = dtype;
      return;
    }
    if (code.starts_with('O')) fail("it holds pickled Python objects, not numbers");
    fail(
        "its dtype is '{}'; expected bool, integers, floats of 16 to 64 bits, or complex numbers "
        "of 64 or 128",
        description);
  }

  void parse_shape() {
    expect("(");
    extents_.clear();
    while (!accept(")")) {
      std::int64_t extent = -1;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
      if (parsed.ec != std::errc() || extent < 0) fail("its header has a bad extent");
      extents_.push_back(extent);
      rest_.remove_prefix(parsed.ptr - rest_.data());
      accept("L");  // Python 2 wrote this.
      accept(",");
    }
  }

  std::string_view rest_;
  Header header_;
  std::vector<std::int64_t> extents_;
};

StoragePtr to_row_major(const StoredTensor& by_columns) {
  const Shape& shape = by_columns.type.shape;
  const std::size_t element = size_of(by_columns.type.dtype);
  const std::string_view source = by_columns.bytes();
  std::vector<std::size_t> strides;
  for (std::size_t stride = element; const Dim& extent : shape) {
    strides.push_back(stride);
    stride *= extent.value();
  }
  StoragePtr result = allocate_host(source.size());
  std::vector<std::int64_t> position(shape.rank());
  for (std::size_t to = 0, from = 0; to < source.size(); to += element) {
    std::memcpy(static_cast<char*>(result->address_to_fill()) + to, &source[from], element);
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      from += strides[axis];
      if (++position[axis] < shape[axis].value()) break;
      from -= strides[axis] * std::exchange(position[axis], 0);
    }
  }
  return result;
}

}  // namespace

StoredTensor decode_npy(const ByteSource& read, std::uint64_t size) {
  std::uint64_t left = size;
  const auto take = [&](std::uint64_t count) {
    if (count > left) fail("it is cut off after {} bytes", size);
    std::string bytes(count, '\0');
    read(bytes.data(), count);
    left -= count;
    return bytes;
  };
  const std::string start = take(std::min<std::uint64_t>(size, magic.size()));
  if (start.starts_with("PK")) fail("it is a ZIP archive, such as an .npz file, not a .npy file");
  if (!magic.starts_with(start)) fail("it is not a .npy file");
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3)
    fail("it is in version {} of the format; 1 to 3 are known", version);
  const std::string length_bytes = take(version == 1 ? 2 : 4);
  std::uint64_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > longest_npy_header) fail("its header takes {} bytes, which is too many", length);
  const Header header = HeaderParser(take(length)).parse();

  const auto bytes = static_cast<std::size_t>(header.type.bytes().value());
  if (bytes > left)
    fail("it is cut off: {} takes {} bytes, but only {} follow", header.type, bytes, left);
  StoredTensor tensor{header.type, allocate_host(bytes)};
  auto* data = static_cast<unsigned char*>(tensor.storage->address_to_fill());
  read(data, bytes);
  if (header.is_big_endian) swap_bytes(data, bytes, size_of(part_dtype(header.type.dtype)));
  for (std::size_t at = 0; header.type.dtype == boolean && at < bytes; ++at) {
    data[at] = data[at] != 0 ? 1 : 0;
  }
  if (header.is_column_major) tensor.storage = to_row_major(tensor);
  return tensor;
}

std::string npy_header(const TensorType& type) {
  if (type.dtype == bf16) fail_internal("NumPy has no bf16");
  std::string extents;
  for (const Dim& extent : type.shape) extents += text("{}, ", extent);
  std::string dictionary =
      text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({})}}",
           size_of(type.dtype) == 1 ? '|' : '<', type_code(type.dtype), extents);
  // The elements start on a multiple of 64.
  constexpr std::size_t before = magic.size() + 4;
  dictionary.resize((before + dictionary.size() + 64) / 64 * 64 - before, ' ');
  dictionary.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dictionary.size()),
                                       static_cast<char>(dictionary.size() >> 8)};
  return std::string(magic) + version_and_length + dictionary;
}

StoredTensor read_npy(const std::filesystem::path& path) {
  return decode_file(path, [](const InputFile& file) {
    std::size_t position = 0;
    const auto read = [&](void* destination, std::size_t count) {
      read_part({&file, position, count, destination});
      position += count;
    };
    return decode_npy(read, file.size());
  });
}

void write_npy(const std::filesystem::path& path, const StoredTensor& tensor) {
  AtomicFile file(path);
  file.write(npy_header(tensor.type));
  file.write(tensor.peek().bytes);
  file.commit();
}

}  // namespace sinter::ir
