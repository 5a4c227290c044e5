#pragma once

#include <sinter/export.h>
#include <sinter/tensor.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace sinter::data {

/// The fields of one example, such as {image, label}.
using Sample = std::vector<Tensor>;
/// The same fields, each with a first axis over the samples.
using Batch = std::vector<Tensor>;

/// Anything with numbered samples. `get` is called from several threads at once.
template <class T>
concept Source = requires(const T& source, std::int64_t index) {
  { source.size() } -> std::convertible_to<std::int64_t>;
  { source.get(index) } -> std::convertible_to<Sample>;
};

/// Joins one sample or more into a batch.
using Collate = std::function<Batch(const std::vector<Sample>&)>;

/// Joins samples whose fields agree in dtype and shape, on the CPU and without a kernel.
SINTER_API Batch stack_samples(const std::vector<Sample>& samples);

/// The same for fields that differ in their extents: field i is filled up with `values[i]`, at the
/// end of each axis, to the largest of the batch. Its first axis is then raised to a `multiple`.
SINTER_API Collate pad_samples(std::vector<double> values, std::int64_t multiple = 1);

/// What becomes of the samples that do not fill a last batch.
enum class Remainder : std::uint8_t { keep, drop };

/// For a source that is larger than memory, and quick only while it is read in runs. A shuffle then
/// orders the runs at random, cuts that sequence into windows, and shuffles each window.
struct Locality {
  /// Where each run starts, rising from 0.
  std::vector<std::int64_t> runs = {};
  /// In samples.
  std::int64_t window = 1;
};

/// An immutable handle to a Source. Copies are cheap, and nothing is read until it is asked for.
class SINTER_API Dataset {
 public:
  Dataset(std::int64_t size, std::function<Sample(std::int64_t)> get, Locality locality = {});
  template <class T>
    requires(!std::derived_from<T, Dataset> && Source<T>)
  Dataset(T source) : size_(static_cast<std::int64_t>(source.size())) {
    *this = Dataset(size_,
                    [shared = std::make_shared<const T>(std::move(source))](
                        std::int64_t index) -> Sample { return shared->get(index); });
  }

  std::int64_t size() const { return size_; }
  /// Throws unless `index` is from 0 to `size() - 1`.
  Sample get(std::int64_t index) const;

  /// It has no runs if any order is as quick as another.
  const Locality& locality() const;

  /// Calls `function` on each sample as it is read, on any thread. Under a Loader, its random draws
  /// depend only on the loader's seed, the epoch and the sample.
  [[nodiscard]] Dataset map(std::function<Sample(Sample)> function) const;
  /// One fixed order, which depends only on `seed`, the size and the locality. A Loader gives each
  /// epoch its own.
  [[nodiscard]] Dataset shuffle(std::uint64_t seed) const;
  /// The samples from `begin` up to but not including `end`.
  [[nodiscard]] Dataset slice(std::int64_t begin, std::int64_t end) const;
  /// The samples at `indices`, which may repeat.
  [[nodiscard]] Dataset select(std::vector<std::int64_t> indices) const;
  /// The first `fraction` of the samples, rounded to the nearest, and the rest.
  [[nodiscard]] std::pair<Dataset, Dataset> split(double fraction) const;
  /// A dataset whose samples are batches of consecutive samples of this one.
  [[nodiscard]] Dataset batch(std::int64_t size, Remainder remainder = Remainder::keep,
                              Collate collate = stack_samples) const;
  /// A dataset whose samples are `size` consecutive samples of this one, joined as a batch is. One
  /// starts at every `stride` samples.
  [[nodiscard]] Dataset windows(std::int64_t size, std::int64_t stride = 1,
                                Collate collate = stack_samples) const;
  /// `count` samples, or as many as this has. Each is drawn anew when it is read, with chances in
  /// proportion to `weights`. Under a Loader, the draws repeat as those of `map` do.
  [[nodiscard]] Dataset weighted(const std::vector<double>& weights,
                                 std::optional<std::int64_t> count = std::nullopt) const;

 private:
  std::int64_t size_;
  std::shared_ptr<const std::function<Sample(std::int64_t)>> get_;
  std::shared_ptr<const Locality> locality_;
};

}  // namespace sinter::data
