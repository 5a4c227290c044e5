#include <nlohmann/json.hpp>

#include "frontend/nn/modules.h"
#include "frontend/quantize/format.h"
#include "frontend/quantize/matrix.h"
#include "graph/support/fail.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace {

using frontend::joined_name;

/// A matrix is written in the first version that has its format, so earlier releases read it.
constexpr std::int64_t version = 3;
constexpr std::array coding_names{"symmetric", "offset", "e4m3", "e5m2", "e2m1"};
constexpr std::array scaling_names{"floating", "power_of_two", "grouped"};
constexpr const char* format_key = "quantization";

std::int64_t whole_number(const nlohmann::json& format, const char* key, std::int64_t most) {
  const auto found = format.find(key);
  if (found == format.end() || !found->is_number_unsigned() ||
      found->get<std::uint64_t>() > static_cast<std::uint64_t>(most))
    fail("its format has no valid \"{}\"", key);
  return found->get<std::int64_t>();
}

/// The first of `names` unless the format has the key.
template <class Enum>
Enum named_choice(const nlohmann::json& format, const char* key, const auto& names) {
  const auto given = format.find(key);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (given == format.end() || *given == names[i]) return static_cast<Enum>(i);
  }
  fail("its format has no valid \"{}\"", key);
}

QuantizedMatrix read_matrix(const Safetensors& file, const std::string& name) {
  const auto entry = file.metadata.find(joined_name(name, format_key));
  if (entry == file.metadata.end())
    fail("the file has no such matrix; it has {}",
         frontend::listed(frontend::quantized_names_in(file)));
  const auto format = nlohmann::json::parse(entry->second, nullptr, /*allow_exceptions=*/false);
  if (!format.is_object()) fail("its format is not a JSON object");
  constexpr std::int64_t any = std::numeric_limits<std::int64_t>::max();
  if (const std::int64_t found = whole_number(format, "version", any); found < 1 || found > version)
    fail("it has version {} of the format, and this release reads versions 1 to {}", found,
         version);

  const auto dtype_name = format.find("dtype");
  const std::optional<DType> dtype = dtype_name != format.end() && dtype_name->is_string()
                                         ? ir::parse_dtype(dtype_name->get<std::string>())
                                         : std::nullopt;
  if (!dtype) fail("its format has no valid \"dtype\"");
  const auto activations = format.find("activations");
  if (activations == format.end() ||
      (*activations != "int8" && *activations != "float" && *activations != "dynamic"))
    fail("its format has no valid \"activations\"");
  QuantizedMatrix::Parts parts{
      .format = {static_cast<int>(whole_number(format, "bits", 64)),
                 whole_number(format, "block", any), *activations == "dynamic",
                 named_choice<Coding>(format, "coding", coding_names),
                 named_choice<Scaling>(format, "scaling", scaling_names)},
      .columns = whole_number(format, "columns", any),
      .dtype = *dtype,
      .codes = file.at(joined_name(name, "codes")),
      .scales = file.at(joined_name(name, "scales")),
      .input_scales =
          *activations == "int8" ? file.at(joined_name(name, "input_scales")) : Tensor()};
  for (const auto& [part_name, part] : frontend::row_parts) {
    if (const auto found = file.tensors.find(joined_name(name, part_name));
        found != file.tensors.end())
      parts.*part = found->second;
  }
  return QuantizedMatrix(std::move(parts));
}

}  // namespace

std::vector<std::string> frontend::quantized_names_in(const Safetensors& file) {
  const std::string ending = std::string(".") + format_key;
  std::vector<std::string> names;
  for (const auto& [key, value] : file.metadata) {
    if (!key.ends_with(ending) && key != format_key) continue;
    // Other programs may use such a key for a purpose of their own.
    std::string name = key.substr(0, key.size() - std::min(key.size(), ending.size()));
    if (file.tensors.contains(joined_name(name, "codes"))) names.push_back(std::move(name));
  }
  return names;
}

void put_quantized(Safetensors& file, const std::string& name, const QuantizedMatrix& matrix) {
  const QuantizedMatrix::Parts& parts = matrix.parts();
  const bool rounds_inputs = parts.input_scales.is_defined();
  for (const auto& [part_name, part] : frontend::row_parts) {
    file.tensors.erase(joined_name(name, part_name));
    if ((parts.*part).is_defined()) file.tensors[joined_name(name, part_name)] = parts.*part;
  }
  file.tensors.erase(joined_name(name, "input_scales"));
  if (rounds_inputs) file.tensors[joined_name(name, "input_scales")] = parts.input_scales;
  const Quantization& format = parts.format;
  const bool is_plain = frontend::is_plain(format);
  file.metadata[joined_name(name, format_key)] = text(
      R"({{"version":{},"bits":{},"block":{},"columns":{},"dtype":"{}","activations":"{}"{}}})",
      !is_plain        ? version
      : format.dynamic ? 2
                       : 1,
      format.bits, format.block, parts.columns, parts.dtype,
      format.dynamic  ? "dynamic"
      : rounds_inputs ? "int8"
                      : "float",
      is_plain
          ? ""
          : text(R"(,"coding":"{}","scaling":"{}")", coding_names[static_cast<int>(format.coding)],
                 scaling_names[static_cast<int>(format.scaling)]));
}

QuantizedMatrix get_quantized(const Safetensors& file, const std::string& name) {
  try {
    return read_matrix(file, name);
  } catch (const Error& error) {
    fail("cannot read the quantized matrix '{}': {}", name, error.what());
  }
}

}  // namespace sinter
