#include "frontend/core/buffer_updates.h"

#include "frontend/core/context.h"

namespace sinter::frontend {

bool BufferUpdates::admit(Tensor& handle) {
  if (originals_.contains(&handle)) return true;
  if (!NamedTree::is_buffer(handle)) return false;
  // Copying tells a compiled function that it has captured the handle.
  const Tensor original = handle;
  handles_.emplace_back(NamedTree::name_of(handle), &handle);
  originals_.emplace(&handle, TensorAccess::node(original));
  return true;
}

std::vector<Tensor> BufferUpdates::take() {
  std::vector<Tensor> values;
  values.reserve(handles_.size());
  for (const auto& [name, handle] : handles_) values.push_back(*handle);
  restore();
  return values;
}

void BufferUpdates::deliver(std::vector<Tensor>& results) const {
  // The modules' calls have ended, and a trace around this one must still know them as buffers.
  const NamedTree named(*this);
  const std::size_t own = results.size() - handles_.size();
  for (std::size_t i = 0; i < handles_.size(); ++i) *handles_[i].second = results[own + i];
  results.resize(own);
}

void BufferUpdates::visit_state(StateVisitor& visit) const {
  for (const auto& [name, handle] : handles_) visit.buffer(name, *handle);
}

void BufferUpdates::restore() noexcept {
  for (auto& [handle, node] : originals_) TensorAccess::node(*handle) = std::move(node);
  originals_.clear();
}

}  // namespace sinter::frontend
