#pragma once

#include <sinter/export.h>

#include <stdexcept>

namespace sinter {

/// The one exception type that the library throws. Its message names the cause.
class SINTER_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace sinter
