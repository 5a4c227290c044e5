#include "frontend/transforms/trees.h"

#include <sinter/detail/region.h>

#include <unordered_set>

#include "frontend/core/lazy_node.h"
#include "graph/support/fail.h"

namespace sinter {

StateVisitor::~StateVisitor() = default;

void StateVisitor::enter(const Step& step, void* object, void (*walk)(void*, StateVisitor&)) {
  path_ = &step;
  try {
    walk(object, *this);
  } catch (...) {
    path_ = step.parent;
    throw;
  }
  path_ = step.parent;
}

std::string StateVisitor::path() const {
  std::string joined;
  for (const Step* step = path_; step != nullptr; step = step->parent) {
    if (step != path_) joined.insert(0, ".");
    joined.insert(0, step->name.empty() ? std::to_string(step->position) : std::string(step->name));
  }
  return joined;
}

void State::visit_state(StateVisitor& visit) const {
  for (const Part& part : parts_) visit.enter({visit.path_, part.name, 0}, part.object, part.walk);
}

void detail::check_arity(const char* function, std::size_t taken, std::size_t given) {
  if (taken != given) fail("{}: the function takes {} tensors, got {}", function, taken, given);
}

std::vector<Tensor> detail::tensors_of(const State& trees) {
  std::vector<Tensor> tensors;
  frontend::TensorVisitor collect([&](const Tensor& tensor) {
    if (tensor.is_defined()) tensors.push_back(tensor);
  });
  trees.visit_state(collect);
  return tensors;
}

void detail::fill_tensors(const State& trees, const Tensors& tensors) {
  frontend::replace_tensors(trees, tensors);
}

namespace frontend {

std::vector<NamedHandle> named_handles(const State& state) {
  struct Namer final : StateVisitor {
    void on_tensor(Tensor& tensor) override {
      if (seen.insert(&tensor).second) handles.push_back({path(), &tensor});
    }
    std::unordered_set<const Tensor*> seen;
    std::vector<NamedHandle> handles;
  } namer;
  state.visit_state(namer);
  return std::move(namer.handles);
}

void replace_tensors(const State& trees, const std::vector<Tensor>& tensors) {
  std::size_t next = 0;
  TensorVisitor replace([&](Tensor& tensor) {
    if (!tensor.is_defined()) return;
    if (next == tensors.size()) fail("visit_state must show the same tensors each time");
    TensorAccess::node(tensor) = TensorAccess::node(tensors[next++]);
  });
  trees.visit_state(replace);
}

}  // namespace frontend
}  // namespace sinter
