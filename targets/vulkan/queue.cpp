#include "targets/vulkan/queue.h"

#include <cstring>

#include "graph/support/fail.h"

namespace sinter::targets::vulkan {
namespace {

constexpr std::uint32_t max_recordings = 256;
/// A table cannot change while its submission is under way, so a loop takes turns among this many.
constexpr int max_copies = 4;
constexpr std::size_t table_chunk_bytes = 2 << 20;

}  // namespace

Queue::Queue(const Context& context, const MemoryPool& tensors)
    : context_(context),
      tensors_(tensors),
      host_tables_(context, MemoryPool::Kind::host, table_chunk_bytes),
      device_tables_(context, MemoryPool::Kind::device, table_chunk_bytes) {
  const Api& api = context.api;
  api.vkGetDeviceQueue(context.handle, context.hardware.queue_family, 0, &handle_);
  check(context.make_pools(context.hardware.queue_family, max_recordings, command_pool_,
                           descriptor_pool_),
        "open the device");
  const VkSemaphoreTypeCreateInfo counting{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                           VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo semaphore{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &counting};
  check(api.vkCreateSemaphore(context.handle, &semaphore, nullptr, &timeline_), "open the device");
}

std::uint64_t Queue::finished() const {
  if (has_exit_begun()) fail("cannot use {} while the program exits", context_.device);
  std::uint64_t count = 0;
  check(context_.api.vkGetSemaphoreCounterValue(context_.handle, timeline_, &count),
        "follow the device's work");
  return count;
}

bool Queue::is_done(std::uint64_t ticket) const {
  return ticket <= finished();
}

void Queue::wait(std::uint64_t ticket) const {
  if (is_done(ticket)) return;
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline_,
                                 .pValues = &ticket};
  check(context_.api.vkWaitSemaphores(context_.handle, &info, UINT64_MAX), "wait for the device");
}

Queue::Submission Queue::submit(Batch& batch) {
  const std::lock_guard lock(mutex_);
  const std::uint64_t done = finished();
  while (!kept_.empty() && kept_.front().first <= done) kept_.pop_front();
  auto recording = find_idle(batch, done);
  const bool is_recorded = recording != recordings_.end();
  if (!is_recorded) fill(*(recording = make_room()), batch, VK_NULL_HANDLE);
  return {send(recording, batch), is_recorded};
}

std::vector<std::int64_t> Queue::submit_timed(Batch& batch) {
  const Hardware& hardware = context_.hardware;
  if (hardware.timestamp_bits == 0) fail("{} has no timestamps to profile with", context_.device);
  std::vector<std::uint64_t> ticks(batch.commands.size() + 1);
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = static_cast<std::uint32_t>(ticks.size())};
  VkQueryPool queries = VK_NULL_HANDLE;
  check(context_.api.vkCreateQueryPool(context_.handle, &info, nullptr, &queries), "time kernels");
  const auto destroy = [&](VkQueryPool pool) {
    context_.api.vkDestroyQueryPool(context_.handle, pool, nullptr);
  };
  const std::unique_ptr<VkQueryPool_T, decltype(destroy)> owner(queries, destroy);
  const std::lock_guard lock(mutex_);
  const auto recording = make_room();
  fill(*recording, batch, queries);
  recording->commands.clear();  // It is not to be replayed.
  wait(send(recording, batch));
  check(context_.api.vkGetQueryPoolResults(
            context_.handle, queries, 0, info.queryCount, ticks.size() * sizeof ticks[0],
            ticks.data(), sizeof ticks[0], VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
        "time kernels");
  std::vector<std::int64_t> times;
  times.reserve(ticks.size());
  if (!first_tick_) first_tick_ = ticks[0];
  for (const std::uint64_t tick : ticks) {
    const std::uint64_t passed =
        (tick - *first_tick_) & (UINT64_MAX >> (64 - hardware.timestamp_bits));
    times.push_back(static_cast<std::int64_t>(static_cast<double>(passed) *
                                              hardware.properties.limits.timestampPeriod));
  }
  return times;
}

Queue::Recordings::iterator Queue::find_idle(const Batch& batch, std::uint64_t done) {
  int copies = 0;
  for (auto each = recordings_.begin(); each != recordings_.end(); ++each) {
    if (each->generation != tensors_.generation() || each->commands != batch.commands) continue;
    if (each->ticket > done && ++copies < max_copies) continue;
    if (each->ticket > done) wait(each->ticket);
    return each;
  }
  return recordings_.end();
}

Queue::Recordings::iterator Queue::make_room() {
  if (recordings_.size() == max_recordings) {
    wait(recordings_.back().ticket);
    return std::prev(recordings_.end());
  }
  Recording recording;
  check(context_.make_recording(command_pool_, descriptor_pool_, recording.buffer,
                                recording.arguments),
        "record commands");
  return recordings_.insert(recordings_.end(), std::move(recording));
}

void Queue::fill(Recording& recording, const Batch& batch, VkQueryPool timestamps) {
  // Until it is whole, it matches no batch.
  recording = {recording.buffer, recording.arguments};
  if (const std::size_t bytes = batch.table.size() * sizeof(std::uint64_t); bytes > 0) {
    recording.host_table = host_tables_.take(bytes);
    recording.device_table = device_tables_.take(bytes + runtime::vulkan::max_argument_bytes);
  }
  for (const Command& command : batch.commands) {
    if (command.pipeline != nullptr)
      recording.pipelines.push_back(command.pipeline->shared_from_this());
  }
  recording.generation = tensors_.generation();
  record(context_, recording, batch, timestamps);
  recording.commands = batch.commands;
}

std::uint64_t Queue::send(Recordings::iterator recording, Batch& batch) {
  if (!batch.table.empty())
    std::memcpy(recording->host_table->mapped(), batch.table.data(),
                batch.table.size() * sizeof(std::uint64_t));
  const std::uint64_t ticket = submitted_ + 1;
  if (!batch.kept.empty()) kept_.emplace_back(ticket, std::move(batch.kept));
  const VkTimelineSemaphoreSubmitInfo count{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &ticket};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .pNext = &count,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &recording->buffer,
                          .signalSemaphoreCount = 1,
                          .pSignalSemaphores = &timeline_};
  check(context_.api.vkQueueSubmit(handle_, 1, &info, VK_NULL_HANDLE), "submit work");
  submitted_ = recording->ticket = ticket;
  recordings_.splice(recordings_.begin(), recordings_, recording);
  batch.clear();
  return ticket;
}

}  // namespace sinter::targets::vulkan
