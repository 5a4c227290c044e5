#pragma once

#include <list>

#include "graph/exchange.h"
#include "targets/cuda/driver/context.h"
#include "targets/plan/plan.h"

namespace sinter::targets::cuda {

/// The exchanges that one run of a plan has under way. NCCL carries them out on a stream of its
/// own, beside the kernels. The context must be current for as long as this lives.
class GpuExchanges {
 public:
  explicit GpuExchanges(const Context& context) : context_(context) {}
  GpuExchanges(const GpuExchanges&) = delete;
  GpuExchanges& operator=(const GpuExchanges&) = delete;
  /// After a run that has failed, whoever takes its memory next must still wait for them.
  ~GpuExchanges();

  /// It follows all that the context's stream holds now.
  void start(const ir::Exchange& exchange, const void* source, void* destination);
  /// Makes the context's stream wait, not the host.
  void await(const Await& step);

 private:
  const Context& context_;
  std::list<Event> pending_;
};

}  // namespace sinter::targets::cuda
