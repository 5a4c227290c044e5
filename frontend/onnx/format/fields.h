#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/support/fail.h"

namespace sinter::onnx {

/// Goes through the fields of a message. protozero only asserts that a field has the wire type that
/// is asked for, so a damaged file needs these checks.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  bool next() { return reader_.next(); }
  std::uint32_t tag() const { return reader_.tag(); }
  void skip() { reader_.skip(); }

  std::string_view bytes() {
    expect(Wire::length_delimited);
    const protozero::data_view view = reader_.get_view();
    return {view.data(), view.size()};
  }
  std::string string() { return std::string(bytes()); }
  std::int64_t integer() {
    expect(Wire::varint);
    return reader_.get_int64();
  }

  /// A repeated number may be packed or not.
  void append_to(std::vector<std::int64_t>& values) {
    if (!is_packed()) return values.push_back(integer());
    for (const std::int64_t value : reader_.get_packed_int64()) values.push_back(value);
  }
  void append_to(std::vector<float>& values) {
    if (is_packed()) {
      for (const float value : reader_.get_packed_float()) values.push_back(value);
      return;
    }
    expect(Wire::fixed32);
    values.push_back(reader_.get_float());
  }
  void append_to(std::vector<double>& values) {
    if (is_packed()) {
      for (const double value : reader_.get_packed_double()) values.push_back(value);
      return;
    }
    expect(Wire::fixed64);
    values.push_back(reader_.get_double());
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  void expect(Wire wire) const {
    if (reader_.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
  }

  protozero::pbf_reader reader_;
};

/// The key and the value of a StringStringEntryProto.
inline std::pair<std::string_view, std::string_view> parse_entry(std::string_view message) {
  std::pair<std::string_view, std::string_view> entry;
  for (Fields fields(message); fields.next();) {
    switch (fields.tag()) {
      case 1: entry.first = fields.bytes(); break;
      case 2: entry.second = fields.bytes(); break;
      default: fields.skip();
    }
  }
  return entry;
}

}  // namespace sinter::onnx
