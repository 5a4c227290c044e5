#include "targets/aot/archive.h"

#include <ar.h>

#include "graph/support/fail.h"

namespace sinter::targets::aot {
namespace {

void add_member(Pieces& archive, const std::string& name, const Pieces& contents) {
  archive.add(text("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}{}", name + "/", 0, 0, 0, 644, contents.size(),
                   ARFMAG));
  archive.add(contents);
  archive.pad_to(aligned(archive.size(), 2), '\n');
}

void append_big_endian(std::string& bytes, std::int64_t number) {
  append(bytes, __builtin_bswap32(static_cast<std::uint32_t>(number)));
}

}  // namespace

Pieces make_archive(const std::vector<ObjectFile>& objects) {
  constexpr std::int64_t header_bytes = sizeof(ar_hdr);
  std::string names;
  std::int64_t count = 0;
  for (const ObjectFile& object : objects) {
    for (const std::string& symbol : object.symbols) names.append(symbol).push_back('\0');
    count += std::ssize(object.symbols);
  }
  std::string offsets;
  append_big_endian(offsets, count);
  std::int64_t offset = SARMAG + header_bytes + aligned(4 * (count + 1) + std::ssize(names), 2);
  for (const ObjectFile& object : objects) {
    for (std::size_t i = 0; i < object.symbols.size(); ++i) append_big_endian(offsets, offset);
    offset += header_bytes + aligned(object.contents.size(), 2);
  }
  Pieces index;
  index.add(offsets + names);

  Pieces archive;
  archive.add(ARMAG);
  add_member(archive, "", index);
  for (const ObjectFile& object : objects) add_member(archive, object.name, object.contents);
  return archive;
}

}  // namespace sinter::targets::aot
