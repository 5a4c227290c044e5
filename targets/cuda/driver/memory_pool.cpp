#include "targets/cuda/driver/memory_pool.h"

#include <algorithm>

#include "graph/support/fail.h"

namespace sinter::targets::cuda {
namespace {

/// The driver gives no less.
constexpr std::size_t smallest_block = 512;

[[noreturn]] void fail_out_of_memory(const Context& context, std::size_t bytes) {
  fail("out of memory on {}: cannot allocate {} bytes", context.device(), bytes);
}

}  // namespace

MemoryPool::Block::Block(MemoryPool& pool, std::size_t bytes, Queue& queue)
    : charge_(pool.account_, bytes),
      pool_(pool),
      size_(pool.size_for(bytes)),
      node_(pool.take(size_, queue)) {
  if (node_.empty()) fail_out_of_memory(pool.context_, bytes);
  charge_.confirm();
}

MemoryPool::Block::~Block() {
  Rest& rest = node_.mapped();
  if (!readers_.empty()) {
    pool_.context_.clean_up([&] {
      for (const Queue* reader : readers_) rest.reads.push_back(reader->mark());
    });
  }
  // It cannot be known when such a block is safe to write, so it is lost.
  if (rest.reads.size() != readers_.size()) return;
  node_.key().queue = rest.home->number();
  const std::lock_guard lock(pool_.mutex_);
  pool_.free_.insert(std::move(node_));
  pool_.kept_bytes_ += size_.bytes;
}

void MemoryPool::Block::add_reader(Queue& queue) const {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(readers_, &queue) > 0) return;
  (ready_ ? ready_ : node_.mapped().home->mark())->hold_back(queue.stream());
  readers_.push_back(&queue);
}

void MemoryPool::Block::write_on(Queue& queue) {
  read_on(queue);
  for (const Queue* reader : readers_) {
    if (reader != &queue) reader->mark()->hold_back(queue.stream());
  }
  // The writer may have read it since.
  if (Queue*& home = node_.mapped().home; home != &queue)
    std::exchange(home, &queue)->mark()->hold_back(queue.stream());
  readers_.clear();
  ready_ = nullptr;
}

void MemoryPool::Block::set_ready(const Queue& queue, std::shared_ptr<const Event> event) const {
  const std::lock_guard lock(mutex_);
  if (!ready_ && &queue == node_.mapped().home) ready_ = std::move(event);
}

std::shared_ptr<const Event> MemoryPool::Block::ready() const {
  const std::lock_guard lock(mutex_);
  return ready_;
}

MemoryPool::MemoryPool(const Context& context)
    : context_(context), account_(ir::memory_account(context.device())) {}

SizeClass MemoryPool::size_for(std::size_t bytes) const {
  if (bytes > SizeClass::max_bytes) fail_out_of_memory(context_, bytes);
  return SizeClass(std::max(bytes, smallest_block));
}

MemoryPool::FreeBlocks::node_type MemoryPool::take_kept(const SizeClass& size, const Queue& queue) {
  const std::lock_guard lock(mutex_);
  const auto first_of = [&](int number) {
    const auto found = free_.lower_bound({size.index, number, 0});
    return found != free_.end() && found->first.size == size.index ? found : free_.end();
  };
  auto found = first_of(queue.number());
  if (found == free_.end() || found->first.queue != queue.number()) {
    // Taking from a queue that is at work would make this one wait for it.
    found = first_of(0);
    while (found != free_.end() && !found->second.home->is_idle())
      found = first_of(found->first.queue + 1);
  }
  if (found == free_.end()) return {};
  for (const auto& read : found->second.reads) read->hold_back(queue.stream());
  kept_bytes_ -= size.bytes;
  return free_.extract(found);
}

MemoryPool::FreeBlocks::node_type MemoryPool::take(const SizeClass& size, Queue& queue) {
  FreeBlocks::node_type node = take_kept(size, queue);
  if (node.empty()) {
    // Only a pool that has given out memory is sure to outlive the making of its GPU.
    account_.attach(*this);
    account_.make_room();
    FreeBlocks one{{Place{size.index}, {}}};
    node = one.extract(one.begin());
    CUresult result = driver().cuMemAlloc.unchecked(&node.key().pointer, size.bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) {
      release();
      result = driver().cuMemAlloc.unchecked(&node.key().pointer, size.bytes);
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return {};
    check_driver("cuMemAlloc", result);
  }
  node.mapped() = {&queue};
  return node;
}

void MemoryPool::release() {
  const Context::Scope scope(context_);
  // Under the lock, no block can be freed between the wait and the end of the loop.
  const std::lock_guard lock(mutex_);
  context_.wait_for_all_queues();
  ++generation_;
  kept_bytes_ = 0;
  while (!free_.empty()) driver().cuMemFree(free_.extract(free_.begin()).key().pointer);
}

}  // namespace sinter::targets::cuda
