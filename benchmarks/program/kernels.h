#pragma once

#include <string>

#include "work.h"

namespace bench {

Call kernel_call(const std::string& name, const Inputs& inputs);

}  // namespace bench
