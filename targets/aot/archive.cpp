#include "targets/aot/archive.h"

#include <ar.h>

#include "graph/support/fail.h"

namespace sinter::targets::aot {
namespace {

/// GNU's format, which Windows's linkers read too, or BSD's, which Apple's needs.
class ArchiveFormat {
 public:
  explicit ArchiveFormat(bool is_bsd) : is_bsd_(is_bsd) {}

  std::int64_t member_bytes(std::int64_t contents) const {
    constexpr std::int64_t header_bytes = sizeof(ar_hdr);
    return header_bytes + (is_bsd_ ? bsd_name_bytes + aligned(contents, 8) : aligned(contents, 2));
  }

  void add_member(Pieces& archive, std::string name, const Pieces& contents) const {
    const std::int64_t total = member_bytes(contents.size());
    const std::int64_t end = archive.size() + total;
    archive.add(text("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}{}",
                     is_bsd_ ? text("#1/{}", bsd_name_bytes) : name + "/", 0, 0, 0, 644,
                     is_bsd_ ? total - static_cast<std::int64_t>(sizeof(ar_hdr)) : contents.size(),
                     ARFMAG));
    name.resize(is_bsd_ ? bsd_name_bytes : 0);
    archive.add(name);
    archive.add(contents);
    archive.pad_to(end, '\n');
  }

  /// Says which object defines each symbol, if the first of them is at `offset`.
  Pieces index(const std::vector<ObjectFile>& objects, std::int64_t offset) const {
    std::string names;
    std::string entries;
    std::int64_t count = 0;
    for (const ObjectFile& object : objects) {
      for (const std::string& symbol : object.symbols) {
        if (is_bsd_) append_number(entries, std::ssize(names));
        append_number(entries, offset);
        names.append(is_bsd_ ? "_" + symbol : symbol).push_back('\0');
      }
      count += std::ssize(object.symbols);
      offset += member_bytes(object.contents.size());
    }
    std::string bytes;
    append_number(bytes, is_bsd_ ? std::ssize(entries) : count);
    bytes += entries;
    if (is_bsd_) {
      names.resize(aligned(std::ssize(names), 8));
      append_number(bytes, std::ssize(names));
    }
    Pieces pieces;
    pieces.add(bytes + names);
    return pieces;
  }
  std::string index_name() const { return is_bsd_ ? "__.SYMDEF" : ""; }

 private:
  /// A name of this size after its header leaves each member aligned to 8.
  static constexpr std::int64_t bsd_name_bytes = 20;

  void append_number(std::string& bytes, std::int64_t number) const {
    const auto word = static_cast<std::uint32_t>(number);
    append(bytes, is_bsd_ ? word : __builtin_bswap32(word));
  }

  bool is_bsd_;
};

}  // namespace

Pieces make_archive(const std::vector<ObjectFile>& objects, schedulers::System system) {
  const ArchiveFormat format(system == schedulers::System::macos);
  const std::int64_t first = SARMAG + format.member_bytes(format.index(objects, 0).size());
  Pieces archive;
  archive.add(ARMAG);
  format.add_member(archive, format.index_name(), format.index(objects, first));
  for (const ObjectFile& object : objects) format.add_member(archive, object.name, object.contents);
  return archive;
}

}  // namespace sinter::targets::aot
