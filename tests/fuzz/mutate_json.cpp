#include <cstring>
#include <nlohmann/json.hpp>

#include "graph/support/bytes.h"
#include "tests/fuzz/harness.h"

namespace sinter::fuzz {

using Json = nlohmann::json;

std::optional<std::string> mutate_json(std::string_view input, Random& random) {
  Json root = Json::parse(input, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) return std::nullopt;
  std::vector<Json*> values{&root};
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!values[i]->is_structured()) continue;
    for (Json& part : *values[i]) values.push_back(&part);
  }
  Json& value = *values[random() % values.size()];
  const Json other = *values[random() % values.size()];
  if (random() % 6 == 0 || (value.is_string() && other.is_string())) {
    value = other;
  } else if (value.is_string()) {
    value = mutated_bytes(value);
  } else if (!value.is_structured()) {
    value = awkward_integer(random);
  } else if (value.is_array() && (value.empty() || random() % 2 == 0)) {
    value.push_back(value.empty() ? Json(awkward_integer(random)) : Json(value.back()));
  } else if (!value.empty()) {
    value.erase(std::next(value.begin(), static_cast<std::ptrdiff_t>(random() % value.size())));
  }
  return root.dump(-1, ' ', false, Json::error_handler_t::ignore);
}

std::optional<std::string> mutate_safetensors(std::string_view input, Random& random) {
  std::uint64_t length = 0;
  if (input.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, input.data(), sizeof length);
  input.remove_prefix(sizeof length);
  if (length > input.size()) return std::nullopt;
  const std::optional<std::string> header = mutate_json(input.substr(0, length), random);
  if (!header) return std::nullopt;
  std::string file;
  append(file, header->size());
  return file.append(*header).append(input.substr(length));
}

}  // namespace sinter::fuzz
