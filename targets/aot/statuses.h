#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "graph/support/fail.h"
#include "targets/runtime/program.h"

namespace sinter::targets::aot {

using runtime::Failure;

/// The codes that a library's programs return, and their messages.
class Statuses {
 public:
  int code_for(Failure failure, const std::string& message) {
    const auto [entry, is_new] = codes_.try_emplace(message);
    if (is_new) name(entry->second = reserve(failure, 1), message);
    return entry->second;
  }
  /// The first of `count` codes, each `detail_factor` above the one before.
  int reserve(Failure failure, std::int64_t count) {
    if (count > most_details - details_) fail("the graphs have too many nodes for one library");
    const int first = runtime::status_of(failure, details_);
    details_ += static_cast<int>(count);
    return first;
  }
  void name(int code, const std::string& message) { messages_[code] = message; }

  const std::map<int, std::string>& messages() const { return messages_; }

 private:
  static constexpr int most_details = INT32_MAX / runtime::detail_factor;

  /// The runtime's own codes have the detail 0.
  int details_ = 1;
  std::map<std::string, int> codes_;
  std::map<int, std::string> messages_;
};

}  // namespace sinter::targets::aot
