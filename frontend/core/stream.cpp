#include <sinter/stream.h>

#include <map>

#include "frontend/core/evaluate.h"
#include "frontend/core/lazy_node.h"
#include "graph/support/fail.h"
#include "targets/target.h"

namespace sinter {
namespace {

/// Evaluates the tensors, and calls `action` with each GPU that holds some of them.
void evaluate_then(const std::vector<Tensor>& tensors,
                   void (targets::Target::*action)(std::span<const ir::Storage* const>)) {
  frontend::evaluate(tensors);
  std::map<targets::Target*, std::vector<const ir::Storage*>> by_target;
  for (const Tensor& tensor : tensors) {
    const frontend::LazyNode& node = frontend::node_of(tensor);
    if (node.is_evaluated() && !node.storage->is_on_host())
      by_target[&targets::target_for(node.storage->device())].push_back(node.storage.get());
  }
  for (const auto& [target, storages] : by_target) (target->*action)(storages);
}

}  // namespace

void eval(const std::vector<Tensor>& tensors) {
  evaluate_then(tensors, &targets::Target::wait_for);
}

void async_eval(const std::vector<Tensor>& tensors) {
  evaluate_then(tensors, &targets::Target::submit);
}

Stream::Stream(Device device, std::shared_ptr<targets::Stream> stream)
    : device_(device), stream_(std::move(stream)) {}

Stream::Stream(Device device) : Stream(device, targets::target_for(device).new_stream()) {}

Stream Stream::current(Device device) {
  return {device, targets::target_for(device).current_stream()};
}

Stream Stream::from_cuda(void* stream, Device device) {
  if (!ir::traits_of(device).borrows_streams)
    fail("Stream::from_cuda: expected a CUDA device, got {}", device);
  return {device, targets::target_for(device).borrow_stream(stream)};
}

void* Stream::cuda_handle() const {
  if (!stream_) fail("cuda_handle: expected a stream on a CUDA device, got one on {}", device_);
  return stream_->handle();
}

void Stream::synchronize() const {
  const StreamScope scope(*this);
  targets::target_for(device_).synchronize();
}

StreamScope::StreamScope(const Stream& stream)
    : stream_(stream), outer_(Stream::current(stream.device())) {
  if (stream_.stream_) stream_.stream_->make_current();
}

StreamScope::~StreamScope() {
  if (outer_.stream_) outer_.stream_->make_current();
}

void use_cuda_context(void* context) try {
  targets::family_of(Device::cuda()).adopt_context(context);
} catch (const Error& error) {
  fail("use_cuda_context: {}", error.what());
}

}  // namespace sinter
