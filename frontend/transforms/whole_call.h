#pragma once

#include "frontend/transforms/region.h"

namespace sinter::frontend {

/// Traces `f`, which takes no arguments, and has `record` make the call of it from the region and
/// its inputs. The modules that `f` calls get their buffers' new values from that call.
Tensors record_whole(const detail::FlatFunction& f,
                     const std::function<Tensors(const Region&, const Tensors& inputs)>& record);

}  // namespace sinter::frontend
