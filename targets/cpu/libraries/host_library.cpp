#include "targets/cpu/libraries/host_library.h"

#include "graph/support/fork.h"
#include "targets/cpu/libraries/lapack.h"

namespace sinter::targets {

schedulers::AlgorithmLibraries host_libraries() {
  const ForkGuard guard;
  // Never destroyed: plans may run during exit.
  static const auto& all = *new std::vector<const schedulers::AlgorithmLibrary*>{
      new Lapack,
  };
  return all;
}

}  // namespace sinter::targets
