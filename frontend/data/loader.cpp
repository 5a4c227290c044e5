#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <sinter/data.h>
#include <sinter/runtime.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "frontend/core/context.h"
#include "frontend/core/local_generator.h"
#include "frontend/data/permutation.h"
#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "graph/support/settings.h"
#include "targets/host/container_limits.h"
#include "targets/host/enqueue.h"
#include "targets/host/host_cpu.h"
#include "targets/target.h"

namespace sinter::data {
namespace {

int count_workers() {
  const auto allowed = static_cast<int>(
      tbb::global_control::active_value(tbb::global_control::max_allowed_parallelism));
  const int usable = targets::usable_processors(targets::container_limits());
  return std::max(1, std::min(settings().threads.value_or(usable), allowed - 1));
}

tbb::task_arena& arena() {
  const ForkGuard guard;
  // Never destroyed: a loader may outlive `main`. No slot is reserved, for callers never enter.
  static auto& instance = *new tbb::task_arena(count_workers(), 0);
  return instance;
}

/// Which samples make which batch. It is all a function of the position.
struct Schedule {
  std::int64_t step() const { return options.batch_size * options.shard.count; }

  std::int64_t batches_from(std::int64_t sample) const {
    const std::int64_t left = dataset.size() - sample;
    return left / step() + (options.remainder == Remainder::keep && left % step() != 0 ? 1 : 0);
  }

  Position after(Position position) const {
    if (batches_from(position.sample) == 0) return {position.epoch + 1, 0};
    return {position.epoch, position.sample + std::min(step(), dataset.size() - position.sample)};
  }

  /// The places in the epoch's order of this shard's batch: the first, and how many. Where fewer
  /// samples are left than there are shards, they go on past the end, so that no batch is empty.
  std::pair<std::int64_t, std::int64_t> share_of(Position position) const {
    const std::int64_t rank = options.shard.rank;
    const std::int64_t shards = options.shard.count;
    const std::int64_t all = std::max(after(position).sample - position.sample, shards);
    return {position.sample + all / shards * rank + std::min(rank, all % shards),
            all / shards + (rank < all % shards ? 1 : 0)};
  }

  std::uint64_t seed_for(std::int64_t epoch, std::uint64_t use) const {
    return derive_seed(derive_seed(options.seed, epoch), use);
  }

  /// Null without shuffling.
  std::shared_ptr<const ShuffledOrder> order_of(std::int64_t epoch) const {
    return options.shuffle ? std::make_shared<ShuffledOrder>(dataset, seed_for(epoch, 0)) : nullptr;
  }

  Sample sample_at(std::int64_t epoch, const ShuffledOrder* order, std::int64_t place) const {
    place %= dataset.size();
    const std::int64_t index = order != nullptr ? (*order)[place] : place;
    frontend::LocalGenerator generator(derive_seed(seed_for(epoch, 1), index));
    try {
      Sample sample = dataset.get(index);
      eval(sample);
      return sample;
    } catch (const Error& error) {
      fail("sample {}: {}", index, error.what());
    }
  }

  Dataset dataset;
  LoaderOptions options;
};

/// One batch. Any number of threads may work on it, each taking the next sample that no other has,
/// and the one that finishes last joins them. So no one waits for a thread that has yet to start.
class Job {
 public:
  Job(const Schedule& schedule, std::shared_ptr<const ShuffledOrder> order, Position position)
      : schedule_(schedule),
        order_(std::move(order)),
        epoch_(position.epoch),
        first_(schedule.share_of(position).first),
        count_(schedule.share_of(position).second),
        samples_(count_) {}

  std::int64_t size() const { return count_; }

  void work() noexcept {
    std::unique_lock lock(mutex_);
    while (begun_ < count_) {
      const std::int64_t i = begun_++;
      attempt(lock, i,
              [&] { samples_[i] = schedule_.sample_at(epoch_, order_.get(), first_ + i); });
      if (++finished_ == count_ && !failure_) attempt(lock, count_, [&] { join(); });
    }
  }

  Batch take() {
    work();
    stop();
    if (failure_) std::rethrow_exception(failure_);
    return std::move(batch_);
  }

  /// After this no thread uses the schedule, though one may still come and find nothing to do.
  void stop() {
    std::unique_lock lock(mutex_);
    begun_ = count_;
    is_idle_.wait(lock, [&] { return busy_ == 0; });
    samples_.clear();
  }

  /// Keeps it from ever being destroyed.
  void abandon(std::shared_ptr<Job> self) { abandoned_ = std::move(self); }

 private:
  /// Of several failures the first in order is kept, so that the message repeats.
  void attempt(std::unique_lock<std::mutex>& lock, std::int64_t order,
               const std::function<void()>& action) {
    ++busy_;
    lock.unlock();
    std::exception_ptr failure;
    try {
      // While it waits for a compilation, this thread must not start a job that needs the same.
      targets::run_isolated(action);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure && (!failure_ || order < failed_at_)) {
      failure_ = failure;
      failed_at_ = order;
      begun_ = count_;
    }
    if (--busy_ == 0) is_idle_.notify_all();
  }

  void join() {
    frontend::LocalGenerator generator(derive_seed(schedule_.seed_for(epoch_, 2), first_));
    batch_ = schedule_.options.collate(std::exchange(samples_, {}));
    eval(batch_);
  }

  const Schedule& schedule_;
  const std::shared_ptr<const ShuffledOrder> order_;
  const std::int64_t epoch_;
  const std::int64_t first_;
  const std::int64_t count_;
  std::vector<Sample> samples_;
  Batch batch_;

  std::mutex mutex_;
  std::condition_variable is_idle_;
  std::int64_t begun_ = 0;
  std::int64_t finished_ = 0;
  int busy_ = 0;
  std::exception_ptr failure_;
  std::int64_t failed_at_ = 0;
  std::shared_ptr<Job> abandoned_;
};

void check(const LoaderOptions& options) {
  const auto [rank, count] = options.shard;
  if (rank < 0 || rank >= count) fail("Loader: there is no rank {} among {} shards", rank, count);
  if (options.batch_size < 1 || options.batch_size > INT64_MAX / count)
    fail("Loader: expected a batch size of 1 or more, got {}", options.batch_size);
  if (options.prefetch < 0)
    fail("Loader: expected to prefetch 0 batches or more, got {}", options.prefetch);
  if (!options.collate) fail("Loader: expected a function that joins samples, got an empty one");
  targets::target_for(*options.device);  // Throws if it is absent.
}

}  // namespace

struct Loader::Parts {
  explicit Parts(Schedule given) : schedule(std::move(given)) {}
  ~Parts() { move_to({}); }

  /// In a child of `fork`, the threads that held or worked on the jobs are gone, so those can be
  /// neither finished nor destroyed. They are made again.
  void abandon_inherited_jobs() {
    if (std::exchange(forks, fork_count()) == fork_count()) return;
    for (; !jobs.empty(); jobs.pop_back()) {
      Job* const job = jobs.back().get();
      job->abandon(std::move(jobs.back()));
    }
    ahead = position;
  }

  void move_to(Position destination) {
    abandon_inherited_jobs();
    for (; !jobs.empty(); jobs.pop_back()) jobs.back()->stop();
    position = ahead = destination;
  }

  /// Starts the batch that is due, and those to be made ahead, also of later epochs.
  void start_jobs() {
    abandon_inherited_jobs();
    while (std::ssize(jobs) <= schedule.options.prefetch) {
      if (schedule.batches_from(ahead.sample) == 0) ahead = schedule.after(ahead);
      if (order_epoch != ahead.epoch) order = schedule.order_of(ahead.epoch);
      order_epoch = ahead.epoch;
      const auto job = jobs.emplace_back(std::make_shared<Job>(schedule, order, ahead));
      ahead = schedule.after(ahead);
      if (schedule.options.prefetch == 0) return;
      const std::int64_t helpers = std::min<std::int64_t>(job->size(), arena().max_concurrency());
      for (std::int64_t i = 0; i < helpers; ++i) {
        targets::enqueue_in(arena(), [wanted = std::weak_ptr(job)] {
          if (const auto alive = wanted.lock()) alive->work();
        });
      }
    }
  }

  const Schedule schedule;
  Position position;
  /// The batches from `position` up to `ahead`.
  std::deque<std::shared_ptr<Job>> jobs;
  Position ahead;
  std::shared_ptr<const ShuffledOrder> order;
  std::int64_t order_epoch = -1;
  int forks = fork_count();
};

Loader::Loader(Dataset dataset, LoaderOptions options) {
  if (!options.device) options.device = default_device();
  check(options);
  Schedule schedule{std::move(dataset), std::move(options)};
  if (schedule.batches_from(0) == 0) {
    fail("Loader: {} samples make no batch of {}", schedule.dataset.size(), schedule.step());
  }
  parts_ = std::make_unique<Parts>(std::move(schedule));
}

Loader::Loader(Loader&& other) noexcept = default;
Loader& Loader::operator=(Loader&& other) noexcept = default;
Loader::~Loader() = default;

Loader::Parts& Loader::parts() const {
  if (!parts_) fail("Loader: it was moved from");
  return *parts_;
}

std::optional<Batch> Loader::next() {
  Parts& self = parts();
  if (frontend::context.trace_id != 0) {
    fail(
        "Loader: cannot take a batch while tracing, because every call would get that one; "
        "pass it as an argument");
  }
  std::optional<Batch> batch;
  if (batches_left() > 0) {
    try {
      self.start_jobs();
      batch = self.jobs.front()->take();
      for (Tensor& field : *batch) field = field.to(*options().device);
    } catch (...) {
      self.move_to(self.position);
      throw;
    }
    self.jobs.pop_front();
  }
  self.position = self.schedule.after(self.position);
  return batch;
}

Position Loader::position() const {
  return parts().position;
}

void Loader::seek(Position position) {
  if (position.epoch < 0 || position.sample < 0 || position.sample > dataset().size()) {
    fail("seek: there is no sample {} of epoch {} in a dataset of {}", position.sample,
         position.epoch, dataset().size());
  }
  if (position != parts().position) parts().move_to(position);
}

std::int64_t Loader::size() const {
  return parts().schedule.batches_from(0);
}

std::int64_t Loader::batches_left() const {
  return parts().schedule.batches_from(position().sample);
}

const Dataset& Loader::dataset() const {
  return parts().schedule.dataset;
}

const LoaderOptions& Loader::options() const {
  return parts().schedule.options;
}

}  // namespace sinter::data
