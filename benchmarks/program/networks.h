#pragma once

#include "serve.h"

namespace bench {

/// A case of benchmarks/driver/architectures.py.
Work load_network(const Json& request, const Tensor& input);

}  // namespace bench
