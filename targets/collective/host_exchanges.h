#pragma once

#include <future>
#include <list>

#include "targets/collective/world.h"
#include "targets/plan/plan.h"

namespace sinter::targets {

/// The exchanges in host memory that one run of a plan has under way.
class HostExchanges {
 public:
  HostExchanges() = default;
  HostExchanges(const HostExchanges&) = delete;
  HostExchanges& operator=(const HostExchanges&) = delete;
  /// A run that has failed must still keep their memory until they end.
  ~HostExchanges() {
    for (const std::future<void>& exchange : pending_) exchange.wait();
  }

  void start(const ir::Exchange& exchange, const void* source, void* destination) {
    pending_.push_back(world::start(exchange, source, destination));
  }

  void await(const Await& step) {
    while (std::ssize(pending_) > step.unfinished) {
      std::future<void> oldest = std::move(pending_.front());
      pending_.pop_front();
      oldest.get();
    }
  }

 private:
  /// Unlike a deque, a list costs nothing while it is empty.
  std::list<std::future<void>> pending_;
};

}  // namespace sinter::targets
