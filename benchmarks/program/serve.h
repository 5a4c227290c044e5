#pragma once

#include <nlohmann/json.hpp>

#include "work.h"

/// Answers the requests that benchmarks/driver/engine.py describes, on the device that
/// SINTER_DEVICE names.
namespace bench {

using Json = nlohmann::json;

struct Workloads {
  Work (*load)(const Json& request, const Inputs& inputs);
  /// For a request that is not a case.
  Json (*answer)(const Json& request);
};

/// What the member "dtype" names.
sn::DType dtype_of(const Json& holder);

/// Gives the program's status once the requests end.
int serve(int argument_count, const Workloads& workloads);

}  // namespace bench
