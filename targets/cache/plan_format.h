#pragma once

#include <string>
#include <string_view>

#include "targets/plan/plan.h"

namespace sinter::targets {

/// A compact form for the disk cache. Only the build that wrote it need read it.
std::string encode_plan(const Plan& plan);
/// Throws if `bytes` is malformed.
Plan decode_plan(std::string_view bytes);

}  // namespace sinter::targets
