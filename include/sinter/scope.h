#pragma once

#include <sinter/export.h>

#include <string_view>

namespace sinter {

/// While it lives, names the operations that this thread records, for error messages and graph
/// files. Scopes nest into paths such as "block3/attention".
class SINTER_API Scope {
 public:
  [[nodiscard]] explicit Scope(std::string_view name);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope();

 private:
  const char* outer_;
};

}  // namespace sinter
