#include "graph/io/gguf.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/infer_type.h"
#include "graph/io/limits.h"
#include "graph/io/mapped_storage.h"
#include "graph/support/fail.h"

namespace sinter::ir {
namespace {

enum class GgufKind : std::uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  list,
  u64,
  i64,
  f64
};

class GgufReader {
 public:
  explicit GgufReader(std::shared_ptr<const MappedFile> file) : file_(std::move(file)) {}

  GgufFile read() {
    if (file_->read(0, 4) != "GGUF") fail("it is not a GGUF file: it does not start with \"GGUF\"");
    take(4);
    const auto version = number<std::uint32_t>();
    if (version >= 1U << 24) fail("it is big-endian; convert it to little-endian");
    if (version != 2 && version != 3) fail("it has version {} of the format, not 2 or 3", version);
    const std::uint64_t tensors = count();
    GgufFile contents;
    for (std::uint64_t entries = count(); entries > 0; --entries) {
      const std::string key = string();
      if (!contents.metadata.emplace(key, value()).second)
        fail("it has two entries named '{}'", key);
    }
    std::vector<std::pair<std::string, std::uint64_t>> offsets;
    while (offsets.size() < tensors) {
      std::string name = string();
      try {
        if (!contents.tensors.emplace(name, description()).second) fail("another has that name");
      } catch (const Error& error) {
        fail("tensor '{}': {}", name, error.what());
      }
      offsets.emplace_back(std::move(name), number<std::uint64_t>());
    }
    const std::uint64_t alignment = alignment_of(contents);
    const std::uint64_t start = (position_ + alignment - 1) / alignment * alignment;
    const std::uint64_t room = file_->size() - std::min<std::uint64_t>(start, file_->size());
    Allowance allowance(file_->size());
    for (const auto& [name, offset] : offsets) {
      StoredTensor& stored = contents.tensors.at(name).stored;
      const auto bytes = static_cast<std::uint64_t>(stored.type.bytes().value());
      if (offset > room || bytes > room - offset)
        fail("it is cut off: tensor '{}' ends after the {} bytes of the data", name, room);
      if ((start + offset) % size_of(stored.type.dtype) != 0)
        fail("tensor '{}' is not aligned", name);
      allowance.spend(bytes);
      stored.storage = bytes == 0 ? allocate_host(0) : map_part(file_, start + offset, bytes);
    }
    file_->check_unchanged();
    return contents;
  }

 private:
  /// Valid until the next call.
  std::string_view take(std::uint64_t bytes) {
    constexpr std::uint64_t least_read = 1 << 20;
    if (bytes > file_->size() - position_) fail("it is cut off within its header");
    if (position_ + bytes > buffered_from_ + buffer_.size()) {
      buffer_ =
          file_->read(position_, std::min(std::max(bytes, least_read), file_->size() - position_));
      buffered_from_ = position_;
      if (buffer_.size() < bytes) fail("it is cut off within its header");
    }
    position_ += bytes;
    return std::string_view(buffer_).substr(position_ - bytes - buffered_from_, bytes);
  }

  template <class Number>
  Number number() {
    Number result;
    std::memcpy(&result, take(sizeof result).data(), sizeof result);
    return result;
  }
  /// Of things that each take a byte or more.
  std::uint64_t count() {
    const auto given = number<std::uint64_t>();
    if (given > file_->size() - position_)
      fail("it is cut off or damaged: its header counts {} of something", given);
    return given;
  }
  std::string string() { return std::string(take(count())); }

  GgufKind kind() {
    const auto given = number<std::uint32_t>();
    if (given > static_cast<std::uint32_t>(GgufKind::f64))
      fail("its metadata has a value of the unknown type {}", given);
    return static_cast<GgufKind>(given);
  }

  std::int64_t integer(GgufKind of) {
    switch (of) {
      case GgufKind::boolean: return number<std::uint8_t>() != 0 ? 1 : 0;
      case GgufKind::u8: return number<std::uint8_t>();
      case GgufKind::i8: return number<std::int8_t>();
      case GgufKind::u16: return number<std::uint16_t>();
      case GgufKind::i16: return number<std::int16_t>();
      case GgufKind::u32: return number<std::uint32_t>();
      case GgufKind::i32: return number<std::int32_t>();
      default: return number<std::int64_t>();
    }
  }
  static bool is_real(GgufKind of) { return of == GgufKind::f32 || of == GgufKind::f64; }
  double real(GgufKind of) { return of == GgufKind::f32 ? number<float>() : number<double>(); }

  GgufValue value() {
    const GgufKind of = kind();
    if (of == GgufKind::boolean) return integer(of) != 0;
    if (of == GgufKind::string) return string();
    if (of != GgufKind::list) return is_real(of) ? GgufValue(real(of)) : GgufValue(integer(of));
    std::optional<GgufValue> list;
    append_list(list, 0);
    return list ? std::move(*list) : GgufValue(std::vector<std::int64_t>());
  }

  void append_list(std::optional<GgufValue>& list, int depth) {
    constexpr int deepest = 8;
    const GgufKind of = kind();
    const std::uint64_t items = count();
    const auto append = [&](auto read) {
      using Items = std::vector<decltype(read())>;
      if (!list) list = Items();
      auto* all = std::get_if<Items>(&*list);
      if (all == nullptr) fail("its metadata has a list of lists of different types");
      for (std::uint64_t i = 0; i < items; ++i) all->push_back(read());
    };
    if (of == GgufKind::string) return append([&] { return string(); });
    if (is_real(of)) return append([&] { return real(of); });
    if (of != GgufKind::list) return append([&] { return integer(of); });
    if (depth == deepest) fail("its metadata nests over {} levels deep", deepest);
    for (std::uint64_t i = 0; i < items; ++i) append_list(list, depth + 1);
  }

  GgufTensor description() {
    const auto rank = number<std::uint32_t>();
    if (rank > max_rank) fail("it has {} axes, and the limit is {}", rank, max_rank);
    std::vector<std::int64_t> extents(rank);
    std::generate(extents.rbegin(), extents.rend(), [&] { return number<std::int64_t>(); });
    const std::int64_t given = number<std::uint32_t>();
    const auto* type = std::ranges::find(gguf_types, given, &GgufType::number);
    if (type == gguf_types.end())
      fail("it has type {}, which Sinter does not read; the types IQ1 to IQ3 are among those",
           given);
    const TensorType plain = checked_type(type->elements == 1 ? type->dtype : f32, extents);
    if (type->elements == 1) return {type, plain.shape, {plain, nullptr}};
    if (rank == 0 || extents.back() == 0 || extents.back() % type->elements != 0)
      fail("its shape {} does not end in a multiple of {}", plain.shape, type->elements);
    return {type,
            plain.shape,
            {{u8, {plain.shape.elements() / type->elements * type->bytes}}, nullptr}};
  }

  static std::uint64_t alignment_of(const GgufFile& contents) {
    const auto entry = contents.metadata.find("general.alignment");
    if (entry == contents.metadata.end()) return 32;
    const auto* given = std::get_if<std::int64_t>(&entry->second);
    if (given == nullptr || *given < 1 || *given > 1 << 30)
      fail("its general.alignment is not a number from 1 to 2^30");
    return *given;
  }

  std::shared_ptr<const MappedFile> file_;
  std::uint64_t position_ = 0;
  std::string buffer_;
  std::uint64_t buffered_from_ = 0;
};

}  // namespace

GgufFile map_gguf(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  refuse_placeholder(path, file->read(0, telling_bytes));
  try {
    return GgufReader(file).read();
  } catch (const Error& error) {
    fail("cannot read '{}': {}", path.string(), error.what());
  }
}

}  // namespace sinter::ir
