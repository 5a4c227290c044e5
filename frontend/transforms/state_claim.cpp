#include "frontend/transforms/state_claim.h"

#include <unordered_map>

#include "frontend/core/context.h"
#include "frontend/core/lazy_node.h"
#include "graph/support/fail.h"

namespace sinter::frontend {

void fail_shared_state() {
  fail("the state is in use by another call; calls that share state must not overlap");
}

StateClaim::StateClaim(const State& state, std::vector<std::int64_t>* signature) : state_(state) {
  if (state.empty()) return;
  token_ = unique_id();
  std::int64_t position = 0;
  // Filled only once a handle is met twice, which most state never is.
  std::unordered_map<const Tensor*, std::int64_t> index_of;
  const auto claim = [&](Tensor& handle) {
    ++position;
    handles_.push_back(&handle);
    std::uint32_t holder = 0;
    if (TensorAccess::claim(handle).compare_exchange_strong(holder, token_)) return;
    handles_.pop_back();
    if (holder != token_) fail_shared_state();
    if (signature == nullptr) return;
    signature->push_back(position);
    for (auto i = std::ssize(index_of); i < std::ssize(handles_); ++i) index_of[handles_[i]] = i;
    signature->push_back(index_of.at(&handle));
  };
  try {
    TensorVisitor visitor(claim, signature);
    state.visit_state(visitor);
  } catch (...) {
    release();
    throw;
  }
}

std::vector<NamedHandle> StateClaim::refresh() {
  std::vector<NamedHandle> named = named_handles(state_);
  handles_.reserve(named.size());
  handles_.clear();
  for (const NamedHandle& each : named) {
    handles_.push_back(each.handle);
    TensorAccess::claim(*each.handle).store(token_);
  }
  return named;
}

void StateClaim::release() {
  for (Tensor* handle : handles_) TensorAccess::claim(*handle).store(0, std::memory_order_release);
}

}  // namespace sinter::frontend
