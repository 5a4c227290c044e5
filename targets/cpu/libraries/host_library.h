#pragma once

#include "schedulers/rules/algorithm_library.h"
#include "targets/cpu/team.h"
#include "targets/run/algorithm_call.h"

namespace sinter::targets {

/// A library that runs algorithms on the CPU.
class HostLibrary : public schedulers::AlgorithmLibrary {
 public:
  /// Called only for what it has taken, by this process or by the one that stored the plan, and
  /// once it is open. `Team::for_each` gives it threads and scratch.
  virtual void run(const SizedAlgorithm& algorithm, const AlgorithmAddresses& addresses,
                   Team& team) const = 0;
};

/// All of them, in the order in which they are asked.
schedulers::AlgorithmLibraries host_libraries();

}  // namespace sinter::targets
