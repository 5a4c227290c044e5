#include "graph/io/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include <cmath>
#include "graph/io/input_file.h"
#include "graph/io/limits.h"
#include "graph/io/mapped_storage.h"
#include "graph/support/fail.h"
#include "graph/types/scalar.h"

namespace sinter::ir {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors data is little-endian");

constexpr std::size_t length_bytes = sizeof(std::uint64_t);
/// The limit that the format's own library sets.
constexpr std::uint64_t longest_header = 100'000'000;
constexpr int deepest_nesting = 32;
constexpr const char* metadata_key = "__metadata__";
/// Lists the metadata entries that are ties, so that a note which merely names a tensor is not
/// taken for one. Files from other writers lack it.
constexpr const char* ties_key = "sinter.tied";

/// In the order of DType. The format has no c128.
constexpr std::array<std::string_view, 14> dtype_names{"BOOL", "I8",  "I16", "I32", "I64",
                                                       "U8",   "U16", "U32", "U64", "F16",
                                                       "BF16", "F32", "F64", "C64"};

/// Floats of a byte are read as bf16, which holds each of them.
struct ByteFloat {
  std::string_view name;
  double (*value_of)(int byte);
};

double e4m3_value(int byte) {
  const int exponent = byte >> 3 & 15;
  const double size =
      exponent == 0 ? std::ldexp(byte & 7, -9) : std::ldexp(8 | (byte & 7), exponent - 10);
  return (byte & 127) == 127 ? NAN : byte >= 128 ? -size : size;
}

double e5m2_value(int byte) {
  const auto half = static_cast<std::uint16_t>(byte << 8);
  return Scalar::load(f16, &half).to_double();
}

constexpr auto byte_floats = std::to_array<ByteFloat>(
    {{"F8_E4M3", e4m3_value},
     {"F8_E5M2", e5m2_value},
     {"F8_E8M0", [](int byte) { return byte == 255 ? NAN : std::ldexp(1.0, byte - 127); }}});

struct Entry {
  std::string name;
  TensorType type;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  const ByteFloat* byte_float = nullptr;
};

std::string header_of(const OpenFile& file) {
  const std::string contents = file.read(0, length_bytes);
  if (contents.size() < length_bytes) fail("it is cut off after {} bytes", contents.size());
  std::uint64_t length = 0;
  std::memcpy(&length, contents.data(), length_bytes);
  if (length > longest_header) {
    if (contents.starts_with("PK\x03\x04")) {
      fail(
          "it is a ZIP archive, such as a PyTorch checkpoint, not a safetensors file; use "
          "load_pytorch");
    }
    fail("it is not a safetensors file: it does not start with the length of a header");
  }
  if (length > file.size() - length_bytes) {
    fail("it is cut off: its header takes {} bytes, but the file has only {}", length, file.size());
  }
  return file.read(length_bytes, length);
}

/// Passes over a header without building anything, to refuse what a parsed tree would hide.
class HeaderCheck final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool key(string_t& name) override {
    if (depth_ == 1 && !names_.insert(name).second) fail("it has two tensors named '{}'", name);
    return true;
  }
  bool parse_error(std::size_t position, const std::string&, const Json::exception&) override {
    fail("its header is not valid JSON (at byte {} of the header)", position);
  }

 private:
  bool enter() {
    if (++depth_ > deepest_nesting) fail("its header nests over {} levels deep", deepest_nesting);
    return true;
  }

  int depth_ = 0;
  std::set<std::string> names_;
};

Json parse_header(std::string_view header) {
  HeaderCheck check;
  Json::sax_parse(header.begin(), header.end(), &check);
  Json parsed = Json::parse(header.begin(), header.end());
  if (!parsed.is_object()) fail("its header is not a JSON object");
  return parsed;
}

std::vector<std::int64_t> whole_numbers(const std::string& name, const Json& entry,
                                        const char* field) {
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array()) fail("tensor '{}' has no \"{}\" list", name, field);
  std::vector<std::int64_t> numbers;
  for (const Json& item : *list) {
    if (!item.is_number_unsigned() || item.get<std::int64_t>() < 0) {
      fail("tensor '{}' has {} in its \"{}\"; expected a whole number from 0 to 2^63 - 1", name,
           item.dump().substr(0, 40), field);
    }
    numbers.push_back(item.get<std::int64_t>());
  }
  return numbers;
}

DType entry_dtype(const std::string& name, const Json& entry) {
  const auto field = entry.find("dtype");
  if (field == entry.end() || !field->is_string()) fail("tensor '{}' has no \"dtype\"", name);
  const auto& spelling = field->get_ref<const std::string&>();
  const auto* found = std::find(dtype_names.begin(), dtype_names.end(), spelling);
  if (found == dtype_names.end()) {
    fail("tensor '{}' has the dtype {}, which Sinter does not have", name, spelling);
  }
  return static_cast<DType>(found - dtype_names.begin());
}

Entry parse_entry(const std::string& name, const Json& entry) {
  const auto* narrow = std::ranges::find_if(byte_floats, [&](const ByteFloat& each) {
    return entry.contains("dtype") && entry["dtype"] == each.name;
  });
  const bool is_narrow = narrow != byte_floats.end();
  const DType dtype = is_narrow ? u8 : entry_dtype(name, entry);
  const std::vector<std::int64_t> extents = whole_numbers(name, entry, "shape");
  TensorType type;
  try {
    type = checked_type(dtype, extents);
  } catch (const Error& error) {
    fail("tensor '{}': {}", name, error.what());
  }
  const std::vector<std::int64_t> offsets = whole_numbers(name, entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    fail("the \"data_offsets\" of tensor '{}' are not a start and an end", name);
  }

  const std::int64_t bytes = type.bytes().value();
  if (offsets[1] - offsets[0] != bytes) {
    fail("tensor '{}' is {}, which takes {} bytes, but its offsets span {}", name, type, bytes,
         offsets[1] - offsets[0]);
  }
  return {name, type, static_cast<std::uint64_t>(offsets[0]),
          static_cast<std::uint64_t>(offsets[1]), is_narrow ? narrow : nullptr};
}

void check_ranges(std::vector<Entry>& entries, std::uint64_t data_bytes) {
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::tie(a.begin, a.end, a.name) < std::tie(b.begin, b.end, b.name);
  });
  const Entry* previous = nullptr;
  for (const Entry& entry : entries) {
    if (entry.end > data_bytes) {
      fail("it is cut off: tensor '{}' ends at byte {} of the data, but there are only {}",
           entry.name, entry.end, data_bytes);
    }
    if (entry.begin == entry.end) continue;
    if (previous != nullptr && entry.begin < previous->end) {
      fail("the data of tensors '{}' and '{}' overlap", previous->name, entry.name);
    }
    previous = &entry;
  }
}

StoragePtr storage_for(const std::shared_ptr<const MappedFile>& file, std::uint64_t offset,
                       const TensorType& type) {
  const auto bytes = static_cast<std::size_t>(type.bytes().value());
  if (type.dtype != boolean && offset % size_of(type.dtype) == 0)
    return map_part(file, offset, bytes);
  StoragePtr copy = allocate_host(bytes);
  auto* data = static_cast<char*>(copy->address_to_fill());
  read_part({file.get(), offset, bytes, data});
  if (type.dtype == boolean)
    std::transform(data, data + bytes, data, [](char c) { return c != 0; });
  return copy;
}

StoredTensor widened(const OpenFile& file, std::uint64_t offset, const Entry& entry) {
  std::array<std::uint16_t, 256> table{};
  for (int byte = 0; byte < 256; ++byte)
    Scalar::of(entry.byte_float->value_of(byte), bf16).store(&table[byte]);
  const std::string bytes = file.read(offset, entry.end - entry.begin);
  StoredTensor result{{bf16, entry.type.shape}, allocate_host(2 * (entry.end - entry.begin))};
  std::ranges::transform(bytes, static_cast<std::uint16_t*>(result.storage->address_to_fill()),
                         [&](unsigned char byte) { return table[byte]; });
  return result;
}

/// Sorts the metadata into ties and notes. Other writers do not mark their ties: there, one is an
/// entry from a dotted name, as a module's weights have, to the name of a stored tensor.
void read_metadata(const Json& metadata, Safetensors& contents) {
  if (metadata.is_null()) return;
  if (!metadata.is_object()) fail("its \"{}\" is not a JSON object", metadata_key);
  std::map<std::string, std::string> notes;
  for (const auto& [key, value] : metadata.items()) {
    if (!value.is_null()) notes[key] = value.is_string() ? value.get<std::string>() : value.dump();
  }

  const auto listed = notes.extract(ties_key);
  std::set<std::string> marked;
  if (listed) {
    const Json names = Json::parse(listed.mapped(), nullptr, /*allow_exceptions=*/false);
    const auto is_string = [](const Json& name) { return name.is_string(); };
    if (!names.is_array() || !std::all_of(names.begin(), names.end(), is_string)) {
      fail("its metadata \"{}\" is not a list of names", ties_key);
    }
    for (const Json& name : names) marked.insert(name.get<std::string>());
  }

  std::map<std::string, StoredTensor> tied;
  for (auto& [key, value] : notes) {
    const bool may_be_tie = listed ? marked.contains(key) : key.find('.') != std::string::npos;
    const auto stored = contents.tensors.find(value);
    if (may_be_tie && stored != contents.tensors.end() && !contents.tensors.contains(key)) {
      tied[key] = stored->second;
    } else {
      contents.metadata[key] = std::move(value);
    }
  }
  contents.tensors.merge(tied);
}

Safetensors read_mapped(const std::shared_ptr<const MappedFile>& file) {
  const std::string header_text = header_of(*file);
  const std::uint64_t data_start = length_bytes + header_text.size();
  const Json header = parse_header(header_text);

  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name != metadata_key) entries.push_back(parse_entry(name, entry));
  }
  check_ranges(entries, file->size() - data_start);

  Safetensors contents;
  for (const Entry& entry : entries) {
    const std::uint64_t offset = data_start + entry.begin;
    contents.tensors[entry.name] =
        entry.byte_float != nullptr
            ? widened(*file, offset, entry)
            : StoredTensor{entry.type, storage_for(file, offset, entry.type)};
  }
  file->check_unchanged();
  if (header.contains(metadata_key)) read_metadata(header[metadata_key], contents);
  return contents;
}

using NamedTensor = std::pair<const std::string, StoredTensor>;

std::size_t checked_bytes(const NamedTensor& named) {
  const auto& [name, tensor] = named;
  if (!tensor.type.shape.is_constant()) {
    fail("tensor '{}' has the symbolic shape {}", name, tensor.type.shape);
  }
  if (tensor.type.dtype == c128)
    fail("tensor '{}' is c128, which safetensors lacks; save view_as_real of it", name);
  const auto bytes = static_cast<std::size_t>(tensor.type.bytes().value());
  if (!tensor.storage || !tensor.storage->is_on_host() || tensor.storage->bytes() < bytes) {
    fail_internal("tensor '{}' does not have {} bytes of host memory", name, bytes);
  }
  return bytes;
}

struct Layout {
  std::string header;
  std::vector<const StoredTensor*> data;
};

Layout lay_out(const Safetensors& contents) {
  if (contents.tensors.contains(metadata_key)) fail("no tensor may be named '{}'", metadata_key);
  if (contents.metadata.contains(ties_key)) fail("the metadata key '{}' is reserved", ties_key);

  Json metadata = contents.metadata;
  Json ties = Json::array();
  std::vector<const NamedTensor*> stored;
  std::map<const Storage*, const NamedTensor*> first_user;
  for (const NamedTensor& named : contents.tensors) {
    const auto& [name, tensor] = named;
    const NamedTensor* first = first_user.try_emplace(tensor.storage.get(), &named).first->second;
    if (first != &named && first->second.type == tensor.type && !metadata.contains(name)) {
      metadata[name] = first->first;
      ties.push_back(name);
    } else {
      stored.push_back(&named);
    }
  }
  // The format allows no gaps; with the widest dtypes first, none is needed for alignment.
  std::stable_sort(stored.begin(), stored.end(), [](const NamedTensor* a, const NamedTensor* b) {
    return size_of(a->second.type.dtype) > size_of(b->second.type.dtype);
  });

  Layout layout;
  Json header = Json::object();
  if (!metadata.empty()) {
    metadata[ties_key] = ties.dump();
    header[metadata_key] = std::move(metadata);
  }
  std::size_t offset = 0;
  for (const NamedTensor* named : stored) {
    const std::size_t bytes = checked_bytes(*named);
    layout.data.push_back(&named->second);
    const TensorType& type = named->second.type;
    Json& entry = header[named->first];
    entry["dtype"] = dtype_names[static_cast<std::size_t>(type.dtype)];
    entry["shape"] = Json::array();
    for (const Dim& extent : type.shape) entry["shape"].push_back(extent.value());
    entry["data_offsets"] = Json::array({offset, offset + bytes});
    offset += bytes;
  }
  layout.header = header.dump();
  // Spaces are the format's padding. They start the data on a cache line.
  layout.header.append((64 - (length_bytes + layout.header.size()) % 64) % 64, ' ');
  if (layout.header.size() > longest_header) {
    fail("the names and metadata take over {} bytes", longest_header);
  }
  return layout;
}

}  // namespace

Safetensors map_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  refuse_placeholder(path, file->read(0, telling_bytes));
  try {
    return read_mapped(file);
  } catch (const Error& error) {
    fail("cannot read '{}': {}", path.string(), error.what());
  }
}

Safetensors read_safetensors(const std::filesystem::path& path) {
  Safetensors contents = map_safetensors(path);
  std::vector<StoragePtr*> storages;
  storages.reserve(contents.tensors.size());
  for (auto& [name, tensor] : contents.tensors) storages.push_back(&tensor.storage);
  own_mapped(storages);
  return contents;
}

void write_safetensors(const std::filesystem::path& path, const Safetensors& contents) {
  Layout layout;
  try {
    layout = lay_out(contents);
  } catch (const Error& error) {
    fail("cannot write '{}': {}", path.string(), error.what());
  } catch (const Json::type_error&) {
    fail("cannot write '{}': tensor names and metadata must be valid UTF-8", path.string());
  }
  const auto length = std::bit_cast<std::array<char, length_bytes>>(layout.header.size());
  AtomicFile file(path);
  file.write({length.data(), length.size()});
  file.write(layout.header);
  for (const StoredTensor* tensor : layout.data) file.write(tensor->peek().bytes);
  file.commit();
}

}  // namespace sinter::ir
