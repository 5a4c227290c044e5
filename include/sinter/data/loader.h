#pragma once

#include <sinter/data/dataset.h>
#include <sinter/device.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>

namespace sinter::data {

/// One of `count` processes that share each epoch.
struct Shard {
  int rank = 0;
  int count = 1;
};

struct LoaderOptions {
  /// Samples in a batch of this shard. Joined in the order of their ranks, the shards' batches are
  /// the batch that one loader of `count` times this size would give.
  std::int64_t batch_size = 1;
  /// Whether each epoch has an order of its own, which depends only on `seed` and the epoch.
  bool shuffle = false;
  std::uint64_t seed = 0;
  Remainder remainder = Remainder::keep;
  Shard shard = {};
  /// Batches made ahead on other threads. With 0, the caller's thread makes each when it is wanted.
  int prefetch = 4;
  /// Where batches are delivered; if not given, the default device when the loader is made.
  std::optional<Device> device = std::nullopt;
  Collate collate = stack_samples;
};

/// All that a loader needs to go on from where another with the same dataset and seed stopped. It
/// is the same on every shard, and holds for any batch size and number of shards.
struct Position {
  std::int64_t epoch = 0;
  /// Samples of that epoch that have been delivered, by all shards together.
  std::int64_t sample = 0;
  friend bool operator==(const Position&, const Position&) = default;
};

/// Gives batches, epoch after epoch. One thread at a time may use it.
///
///     while (loader.position().epoch < 10)
///       for (const sn::data::Batch& batch : loader) step(batch[0], batch[1]);
class SINTER_API Loader {
 public:
  explicit Loader(Dataset dataset, LoaderOptions options = {});
  Loader(Loader&& other) noexcept;
  Loader& operator=(Loader&& other) noexcept;
  /// Waits for the samples that are being read.
  ~Loader();

  /// The next batch of this epoch. After the last, gives nothing once, and moves to the next epoch.
  /// What a source throws is thrown here, when its batch is due; the position then stays.
  std::optional<Batch> next();

  /// Counts what was delivered, never what was prefetched.
  Position position() const;
  void seek(Position position);

  /// Batches in a whole epoch, and those left in this one. Both are the same on every shard.
  std::int64_t size() const;
  std::int64_t batches_left() const;
  const Dataset& dataset() const;
  const LoaderOptions& options() const;

  /// Goes through what is left of this epoch.
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Loader& loader) : loader_(&loader), batch_(loader.next()) {}
    const Batch& operator*() const { return *batch_; }
    Iterator& operator++() {
      batch_ = loader_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !batch_; }

   private:
    Loader* loader_;
    std::optional<Batch> batch_;
  };
  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

 private:
  struct Parts;
  Parts& parts() const;

  std::unique_ptr<Parts> parts_;
};

}  // namespace sinter::data
