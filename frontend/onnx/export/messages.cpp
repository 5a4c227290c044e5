#include "frontend/onnx/export/messages.h"

#include <algorithm>
#include <protozero/pbf_writer.hpp>
#include <ranges>

#include "frontend/onnx/format/model.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "targets/target.h"

namespace sinter::onnx::exporting {
namespace {

using protozero::pbf_writer;

/// Of a message, by protobuf's rules.
constexpr std::uint64_t most_bytes = (std::uint64_t{1} << 31) - 1;
/// Smaller tensors stay in the model, since tools read shapes and axes only from there.
constexpr std::size_t least_external_bytes = 1024;
/// So that a reader can map each tensor.
constexpr std::uint64_t external_alignment = 4096;

std::string message(const auto& fill) {
  std::string bytes;
  pbf_writer writer(bytes);
  fill(writer);
  return bytes;
}

/// What stands before a field of `length` bytes, which are then written without a copy.
std::string field_start(std::uint32_t tag, std::uint64_t length) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, tag << 3U | 2U);
  protozero::add_varint_to_buffer(&bytes, length);
  return bytes;
}

std::string encode_shape(const Shape& shape) {
  return message([&](pbf_writer& out) {
    for (const Dim& extent : shape) {
      out.add_message(1, message([&](pbf_writer& dimension) {
                        if (extent.is_constant()) return dimension.add_int64(1, extent.value());
                        dimension.add_string(2, to_string(extent));
                      }));
    }
  });
}

std::string encode_port(const Port& port) {
  const std::string tensor = message([&](pbf_writer& out) {
    out.add_int64(1, code_of(port.dtype));
    if (port.shape) out.add_message(2, encode_shape(*port.shape));
  });
  return message([&](pbf_writer& out) {
    out.add_string(1, port.name);
    out.add_message(2, field_start(1, tensor.size()) + tensor);
  });
}

std::string encode_setting(const Setting& setting) {
  return message([&](pbf_writer& out) {
    out.add_string(1, setting.name);
    // Each gives its `AttributeType`.
    const Overloaded add{
        [&](float value) { return out.add_float(2, value), 1; },
        [&](std::int64_t value) { return out.add_int64(3, value), 2; },
        [&](const std::string& value) { return out.add_string(4, value), 3; },
        [&](const EncodedGraph& value) { return out.add_message(6, value.bytes), 5; },
        [&](const Integers& values) {
          for (const std::int64_t value : values) out.add_int64(8, value);
          return 7;
        }};
    const int type = std::visit(add, setting.value);
    out.add_int64(20, type);
  });
}

std::size_t bytes_of(const Initializer& tensor) {
  return tensor.type.bytes().value();
}

void write_elements(ir::AtomicFile& file, const Initializer& tensor) {
  const ir::StoragePtr host = targets::transfer(tensor.value, Device::reference());
  const ir::Storage::Loan loan = host->peek();
  file.write({static_cast<const char*>(loan.get()), bytes_of(tensor)});
}

/// A field of a graph, up to the elements that it holds. With a `location`, it holds none.
std::string initializer_start(const Initializer& tensor, const std::string& location = "",
                              std::uint64_t offset = 0) {
  std::string head = message([&](pbf_writer& out) {
    for (const Dim& extent : tensor.type.shape) out.add_int64(1, extent.value());
    out.add_int64(2, code_of(tensor.type.dtype));
    out.add_string(8, tensor.name);
    if (location.empty()) return;
    for (const auto& entry : {std::pair("location", location),
                              {"offset", std::to_string(offset)},
                              {"length", std::to_string(bytes_of(tensor))}}) {
      out.add_message(13, message([&](pbf_writer& pair) {
                        pair.add_string(1, entry.first);
                        pair.add_string(2, entry.second);
                      }));
    }
    out.add_int64(14, 1);
  });
  if (!location.empty()) return field_start(5, head.size()) + head;
  head += field_start(9, bytes_of(tensor));
  return field_start(5, head.size() + bytes_of(tensor)) + head;
}

std::string model_start(std::int64_t opset) {
  return message([&](pbf_writer& out) {
    out.add_int64(1, opset <= 23 ? 11 : 13);  // The oldest version of the format for that opset.
    out.add_string(2, "sinter");
    out.add_message(8, message([&](pbf_writer& used) {
                      used.add_string(1, "");
                      used.add_int64(2, opset);
                    }));
  });
}

}  // namespace

std::int64_t code_of(DType dtype) {
  std::int64_t code = 1;
  while (dtype_for(code) != dtype) ++code;
  return code;
}

std::string encode(const Call& call) {
  return message([&](pbf_writer& out) {
    for (const std::string& name : call.inputs) out.add_string(1, name);
    for (const std::string& name : call.outputs) out.add_string(2, name);
    out.add_string(3, call.name);
    out.add_string(4, call.type);
    for (const Setting& setting : call.settings) out.add_message(5, encode_setting(setting));
  });
}

EncodedGraph encode(const std::string& name, const std::vector<Port>& inputs,
                    const std::vector<Call>& calls, const std::vector<Port>& outputs) {
  EncodedGraph graph;
  std::set<std::string>& needed = graph.captures;
  for (const Port& output : outputs) needed.insert(output.name);
  std::vector<const Call*> live;
  for (const Call& call : std::views::reverse(calls)) {
    std::size_t uses = 0;
    for (const std::string& output : call.outputs) uses += needed.erase(output);
    if (uses == 0) continue;
    live.push_back(&call);
    needed.insert(call.inputs.begin(), call.inputs.end());
    for (const Setting& setting : call.settings) {
      if (const auto* inner = std::get_if<EncodedGraph>(&setting.value))
        needed.insert(inner->captures.begin(), inner->captures.end());
    }
  }
  graph.bytes = message([&](pbf_writer& out) {
    for (const Call* call : std::views::reverse(live)) out.add_message(1, encode(*call));
    out.add_string(2, name);
    for (const Port& input : inputs) out.add_message(11, encode_port(input));
    for (const Port& output : outputs) out.add_message(12, encode_port(output));
  });
  return graph;
}

void write_model(const std::filesystem::path& path, std::int64_t opset, const EncodedGraph& graph,
                 const std::vector<Initializer>& initializers, bool is_external) {
  // With room for the graph's own tag and length.
  const std::uint64_t room = most_bytes - model_start(opset).size() - 6;
  std::uint64_t length = graph.bytes.size();
  for (const Initializer& tensor : initializers)
    length += initializer_start(tensor).size() + bytes_of(tensor);

  std::optional<ir::AtomicFile> data;
  std::string references;
  std::vector<const Initializer*> inside;
  const std::string location = path.filename().string() + ".data";
  const bool splits = is_external || length > room;
  std::uint64_t offset = 0;
  for (const Initializer& tensor : initializers) {
    if (!splits || bytes_of(tensor) < least_external_bytes) {
      inside.push_back(&tensor);
      continue;
    }
    if (!data) data.emplace(path.parent_path() / location);
    const std::uint64_t padding = -offset % external_alignment;
    data->write(std::string(padding, '\0'));
    write_elements(*data, tensor);
    const std::string reference = initializer_start(tensor, location, offset + padding);
    offset += padding + bytes_of(tensor);
    references += reference;
    length += reference.size() - initializer_start(tensor).size() - bytes_of(tensor);
  }
  if (length > room) fail("its operations alone take {} bytes, and ONNX allows 2 GB", length);

  ir::AtomicFile file(path);
  file.write(model_start(opset) + field_start(7, length));
  file.write(graph.bytes);
  file.write(references);
  for (const Initializer* tensor : inside) {
    file.write(initializer_start(*tensor));
    write_elements(file, *tensor);
  }
  // Neither replaces an older file until both are whole.
  file.flush();
  if (data) data->commit();
  file.commit();
}

}  // namespace sinter::onnx::exporting
