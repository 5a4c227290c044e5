#pragma once

#include <gmock/gmock.h>
#include <sinter/error.h>

#include <string>

namespace sinter::ir {

inline auto fails_with(const std::string& words) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(words));
}

}  // namespace sinter::ir
