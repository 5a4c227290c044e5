#include "targets/wire/message.h"

#include <array>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "graph/support/fail.h"

namespace sinter::targets::remote {
namespace {

enum Tag : std::uint8_t { kind_tag = 1, subject_tag, bytes_tag, text_tag, first_list_tag };
constexpr std::array lists{&Message::inputs, &Message::outputs, &Message::sizes,
                           &Message::released};

void read_field(protozero::pbf_reader& reader, Message& message) {
  const std::uint32_t tag = reader.tag();
  const auto expected = tag < text_tag ? protozero::pbf_wire_type::varint
                                       : protozero::pbf_wire_type::length_delimited;
  if (tag >= first_list_tag + lists.size() || reader.wire_type() != expected)
    fail("a message has the unknown field {}", tag);
  if (tag == kind_tag) {
    const std::uint64_t kind = reader.get_uint64();
    if (kind > static_cast<std::uint64_t>(Message::Kind::last))
      fail("a message is of the unknown kind {}", kind);
    message.kind = static_cast<Message::Kind>(kind);
  } else if (tag < text_tag) {
    (tag == subject_tag ? message.subject : message.bytes) = reader.get_uint64();
  } else if (tag == text_tag) {
    message.text = reader.get_string();
  } else {
    std::vector<std::uint64_t>& list = message.*lists.at(tag - first_list_tag);
    for (const std::uint64_t value : reader.get_packed_uint64()) {
      if (list.size() == most_tensors) fail("a message lists more than {} numbers", most_tensors);
      list.push_back(value);
    }
  }
}

}  // namespace

std::string encode(const Message& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  writer.add_uint64(kind_tag, static_cast<std::uint64_t>(message.kind));
  writer.add_uint64(subject_tag, message.subject);
  writer.add_uint64(bytes_tag, message.bytes);
  writer.add_bytes(text_tag, message.text);
  for (std::uint32_t tag = first_list_tag; const auto list : lists)
    writer.add_packed_uint64(tag++, (message.*list).begin(), (message.*list).end());
  return bytes;
}

Message decode(std::string_view bytes) try {
  Message message;
  for (protozero::pbf_reader reader(bytes.data(), bytes.size()); reader.next();)
    read_field(reader, message);
  return message;
} catch (const protozero::exception& error) {
  fail("a message is cut off or malformed: {}", error.what());
}

}  // namespace sinter::targets::remote
