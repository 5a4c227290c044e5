#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "graph/support/bytes.h"
#include "tests/fuzz/harness.h"

namespace sinter::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

/// Each field with its tag, as it is encoded. Empty if `message` is something else, such as a name.
std::vector<std::string> fields_of(std::string_view message) try {
  // Throwing for each name would take most of the time.
  if (std::ranges::all_of(message, [](char each) { return each >= ' '; })) return {};
  std::vector<std::string> fields;
  const char* start = message.data();
  for (protozero::pbf_reader reader(start, message.size()); reader.next();) {
    reader.skip();
    const char* end = message.data() + message.size() - reader.length();
    fields.emplace_back(start, end);
    start = end;
  }
  return fields;
} catch (const protozero::exception&) {
  return {};
}

float awkward_float(Random& random) {
  using Limits = std::numeric_limits<float>;
  constexpr std::array values{Limits::infinity(), Limits::quiet_NaN(), Limits::min(), 0.5F, 1e30F};
  return random() % 2 == 0 ? values[random() % values.size()]
                           : static_cast<float>(awkward_integer(random));
}

/// Raw data is mostly i64 or f32.
std::string mutated_data(std::string data, Random& random) {
  std::string element;
  if (data.size() % 8 == 0 && random() % 4 != 0) {
    append(element, awkward_integer(random));
  } else {
    append(element, std::bit_cast<std::uint32_t>(awkward_float(random)));
  }
  const std::size_t width = element.size();
  if (data.empty() || data.size() % width != 0) return mutated_bytes(data);
  return data.replace(random() % (data.size() / width) * width, width, element);
}

/// How much there is to change in a field. Numbers decide more than names and long data do.
double weight_of(const std::string& field) {
  protozero::pbf_reader reader(field);
  reader.next();
  if (reader.wire_type() != Wire::length_delimited) return 4;
  const std::string contents = reader.get_string();
  double total = 0;
  for (const std::string& inner : fields_of(contents)) total += weight_of(inner);
  return std::max(total, contents.size() % 4 == 0 && contents.size() <= 64 ? 8.0 : 0.2);
}

std::string mutated_field(const std::string& field, Random& random) {
  protozero::pbf_reader reader(field);
  reader.next();
  const protozero::pbf_tag_type tag = reader.tag();
  std::string changed;
  protozero::pbf_writer writer(changed);
  if (reader.wire_type() == Wire::length_delimited) {
    const std::string contents = reader.get_string();
    const std::optional<std::string> inner = mutate_protobuf(contents, random);
    writer.add_string(tag, inner ? *inner : mutated_data(contents, random));
  } else if (reader.wire_type() == Wire::fixed32) {
    writer.add_float(tag, awkward_float(random));
  } else {
    writer.add_int64(tag, awkward_integer(random));
  }
  return changed;
}

}  // namespace

std::optional<std::string> mutate_protobuf(std::string_view input, Random& random) {
  std::vector<std::string> fields = fields_of(input);
  if (fields.empty()) return std::nullopt;
  std::vector<double> weights(fields.size());
  std::ranges::transform(fields, weights.begin(), weight_of);
  std::string* field = &fields[std::discrete_distribution(weights.begin(), weights.end())(random)];
  switch (random() % 24) {
    case 0: field->clear(); break;
    case 1: *field += *field; break;
    default: *field = mutated_field(*field, random);
  }
  std::string message;
  for (const std::string& each : fields) message += each;
  return message;
}

}  // namespace sinter::fuzz
