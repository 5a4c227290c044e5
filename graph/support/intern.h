#pragma once

#include <string_view>

namespace sinter {

/// A copy of `name` that lives as long as the process. Equal names share one copy.
const char* intern(std::string_view name);

}  // namespace sinter
