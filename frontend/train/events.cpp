#include <sinter/train/events.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <protozero/pbf_writer.hpp>

#include "graph/support/fail.h"
#include "graph/support/utf8.h"

// An event file is a row of TFRecords, each of which holds an `Event` of TensorFlow's event.proto.
namespace sinter::train {
namespace {

namespace event_field {
enum : std::uint8_t { wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7 };
}

/// CRC-32C, masked as TFRecords have it.
std::uint32_t record_checksum(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0x82F63B78;
  }
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

std::string bytes_of(auto number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

struct EventWriter::File {
  /// `content` is a message, or the text of the version.
  void write(std::int64_t step, int field, const std::string& content) const {
    std::string event;
    protozero::pbf_writer writer(event);
    writer.add_double(event_field::wall_time, seconds_since_1970());
    writer.add_int64(event_field::step, step);
    writer.add_bytes(field, content);
    const std::string length = bytes_of(std::uint64_t{event.size()});
    const std::string record =
        length + bytes_of(record_checksum(length)) + event + bytes_of(record_checksum(event));
    if (std::fwrite(record.data(), record.size(), 1, stream.get()) != 1 ||
        std::fflush(stream.get()) != 0)
      fail_to_write();
  }

  [[noreturn]] void fail_to_write() const {
    fail("cannot write the events '{}': {}", path.string(), std::generic_category().message(errno));
  }

  std::filesystem::path path;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream{nullptr, std::fclose};
};

EventWriter::EventWriter(const std::filesystem::path& folder) : file_(std::make_unique<File>()) {
  std::error_code ignored;  // Opening the file reports it.
  std::filesystem::create_directories(folder, ignored);
  // Readers take the files of a folder in the order of their names.
  file_->path = folder / text("events.out.tfevents.{:.6f}.{}", seconds_since_1970(), getpid());
  file_->stream.reset(std::fopen(file_->path.c_str(), "wxe"));
  if (file_->stream == nullptr) file_->fail_to_write();
  file_->write(0, event_field::file_version, "brain.Event:2");
}

EventWriter::EventWriter(EventWriter&& other) noexcept = default;
EventWriter& EventWriter::operator=(EventWriter&& other) noexcept = default;
EventWriter::~EventWriter() = default;

EventWriter::File& EventWriter::file() const {
  if (!file_) fail("EventWriter: it was moved from");
  return *file_;
}

void EventWriter::add_scalar(std::string_view tag, double value, std::int64_t step) {
  constexpr int value_field = 1;
  constexpr int tag_field = 1;
  constexpr int simple_value_field = 2;
  std::string summary;
  {
    protozero::pbf_writer outer(summary);
    protozero::pbf_writer entry(outer, value_field);
    // A reader drops a whole event for a tag that is not UTF-8.
    entry.add_string(tag_field, without_controls(tag));
    entry.add_float(simple_value_field, static_cast<float>(value));
  }
  file().write(step, event_field::summary, summary);
}

void EventWriter::purge_from(std::int64_t step) {
  constexpr int status_field = 1;
  constexpr int started = 1;
  std::string log;
  protozero::pbf_writer(log).add_enum(status_field, started);
  file().write(step, event_field::session_log, log);
}

}  // namespace sinter::train
