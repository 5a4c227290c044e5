#include "targets/aot/runtime_object.h"

#include <cstring>

#include "graph/support/fail.h"
#include "graph/support/hash.h"
#include "targets/aot/coff.h"
#include "targets/runtime/library/format.h"

#define SINTER_TEXT_OF(word) #word
#define SINTER_EXPANDED_TEXT_OF(word) SINTER_TEXT_OF(word)

namespace sinter::targets::aot {
namespace {

constexpr std::string_view placeholder = SINTER_EXPANDED_TEXT_OF(SINTER_RUNTIME_SYMBOL());

template <class T>
T read_at(const std::string& object, std::size_t offset) {
  if (offset + sizeof(T) > object.size()) fail_internal("an object for Windows is cut off");
  T value;
  std::memcpy(&value, object.data() + offset, sizeof value);
  return value;
}

}  // namespace

std::string runtime_prefix(const std::string& library) {
  std::string prefix = library + "_internal_";
  if (prefix.size() > placeholder.size()) {
    const std::string digest = to_string(hash_bytes(library)) + "_";
    return prefix.substr(0, placeholder.size() - digest.size()) + digest;
  }
  prefix.resize(placeholder.size(), '_');
  return prefix;
}

std::string runtime_object(std::string_view name, const std::string& prefix) {
  std::string object(compiled_runtime(name));
  for (std::size_t at = object.find(placeholder); at != std::string::npos;
       at = object.find(placeholder, at + prefix.size())) {
    object.replace(at, placeholder.size(), prefix);
  }
  return object;
}

void redirect_stack_probe(std::string& object, const std::string& symbol) {
  const auto header = read_at<coff::FileHeader>(object, 0);
  const std::size_t names = header.symbols_at + header.symbols * sizeof(coff::Symbol);
  for (std::size_t at = header.symbols_at; at < names; at += sizeof(coff::Symbol)) {
    auto entry = read_at<coff::Symbol>(object, at);
    if (std::memcmp(&entry, "__chkstk", 8) != 0) {
      at += entry.auxiliary_entries * sizeof entry;
      continue;
    }
    // The names are the last thing in the file.
    entry.zeros = 0;
    entry.name_at = read_at<std::uint32_t>(object, names);
    object.resize(names + entry.name_at);
    object.append(symbol).push_back('\0');
    const auto names_bytes = static_cast<std::uint32_t>(object.size() - names);
    std::memcpy(object.data() + names, &names_bytes, sizeof names_bytes);
    std::memcpy(object.data() + at, &entry, sizeof entry);
    return;
  }
}

}  // namespace sinter::targets::aot
