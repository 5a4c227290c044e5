#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "graph/io/limits.h"

/// Python's pickles, read as data. A call is written down, never made.
namespace sinter::ir::pickle {

struct Object {
  enum class Kind : std::uint8_t {
    none,
    integer,     ///< `number`, and `text` as Python prints it. Booleans are among them.
    scalar,      ///< `text`: a float, or an integer of over 64 bits.
    string,      ///< `text`
    bytes,       ///< Their contents are not kept.
    sequence,    ///< `items`: a list, a tuple or a set.
    dictionary,  ///< `entries`
    global,      ///< `text`, such as "torch.FloatStorage".
    call,        ///< Of the global `text` with `arguments`; it may gain `items` or `entries`.
    persistent,  ///< Something outside the pickle, which `arguments` identifies.
  };

  Kind kind = Kind::none;
  std::string text = {};
  std::int64_t number = 0;
  const Object* arguments = nullptr;
  std::vector<const Object*> items = {};
  std::vector<std::pair<const Object*, const Object*>> entries = {};
};

/// Owns objects, which may refer to each other in cycles.
using Heap = std::deque<Object>;

/// Reads one pickle of protocol 2 to 5 off the front of `bytes`.
const Object& parse(std::string_view& bytes, Heap& heap, Allowance& allowance);

}  // namespace sinter::ir::pickle
