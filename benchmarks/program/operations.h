#pragma once

#include <string>

#include "work.h"

namespace bench {

/// One of those that benchmarks/driver/operations.py lists.
Call operation_call(const std::string& name, const Inputs& inputs);

}  // namespace bench
