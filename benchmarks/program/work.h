#pragma once

#include <sinter/sinter.h>

#include <functional>
#include <vector>

namespace bench {

namespace sn = sinter;
using sn::Tensor;
using Tensors = std::vector<Tensor>;

/// One call of a workload, on inputs that it holds.
using Call = std::function<Tensors()>;

struct Work {
  Call call;
  /// What gives the first result, if that is less than a whole call.
  Call first = nullptr;
};

struct Inputs {
  Tensors tensors;
  /// Left symbolic by a compiled call.
  std::vector<sn::SymbolicDim> dims = {};
  /// Without `compile`: each call records the workload anew.
  bool is_lazy = false;
};

/// `state` is what `function` assigns to.
template <class... Parameters>
Call call_of(const std::function<Tensors(Parameters...)>& function, const Inputs& inputs,
             const sn::State& state = {}) {
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) -> Call {
    const Tensors& given = inputs.tensors;
    if (inputs.is_lazy) return [function, given] { return function(given.at(Index)...); };
    return [compiled = sn::compile(function, {state, inputs.dims}), given] {
      return compiled(given.at(Index)...);
    };
  }(std::index_sequence_for<Parameters...>());
}

}  // namespace bench
