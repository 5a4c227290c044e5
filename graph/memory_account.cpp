#include "graph/memory_account.h"

#include <map>
#include <mutex>

#include "graph/device_traits.h"
#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "graph/support/settings.h"

namespace sinter::ir {
namespace {

std::size_t limit() {
  return static_cast<std::size_t>(
      settings().memory_limit.value_or(std::numeric_limits<std::int64_t>::max()));
}

}  // namespace

std::size_t MemoryAccount::kept_bytes() const {
  const KeptMemory* kept = kept_;
  return kept != nullptr ? kept->kept_bytes() : 0;
}

void MemoryAccount::release() {
  if (KeptMemory* kept = kept_) kept->release();
}

void MemoryAccount::make_room() {
  if (settings().memory_limit && active_bytes() + kept_bytes() > limit()) release();
}

MemoryCharge::MemoryCharge(MemoryAccount& account, std::size_t bytes)
    : account_(account), bytes_(bytes) {
  const bool is_limited = settings().memory_limit.has_value();
  const std::size_t before = account.active_.fetch_add(bytes, std::memory_order_relaxed);
  if (!is_limited || (bytes <= limit() && before <= limit() - bytes)) return;
  account.active_.fetch_sub(bytes, std::memory_order_relaxed);
  fail("out of memory on {}: {} bytes are in use, and {} more would pass the memory_limit of {}",
       account.device_, before, bytes, limit());
}

void MemoryCharge::confirm() const {
  const std::size_t active = account_.active_.load(std::memory_order_relaxed);
  std::size_t peak = account_.peak_.load(std::memory_order_relaxed);
  while (peak < active &&
         !account_.peak_.compare_exchange_weak(peak, active, std::memory_order_relaxed)) {
  }
}

MemoryAccount& host_memory_account() {
  static auto& account = *new MemoryAccount(Device::cpu());
  return account;
}

MemoryAccount& memory_account(Device device) {
  if (traits_of(device).is_on_host) return host_memory_account();
  static auto& mutex = *new Mutex;
  static auto& accounts = *new std::map<std::pair<Device::Kind, int>, MemoryAccount>;
  const std::lock_guard lock(mutex);
  return accounts.try_emplace({device.kind(), device.index()}, device).first->second;
}

}  // namespace sinter::ir
