#include <sinter/data.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "frontend/core/context.h"
#include "frontend/core/generator.h"
#include "frontend/data/draws.h"
#include "frontend/data/host.h"
#include "frontend/data/permutation.h"
#include "graph/io/view_storage.h"
#include "graph/support/fail.h"

namespace sinter::data {
namespace {

/// That of `count` samples, which stand for every `stride`th of `whole` from `first` on.
Locality locality_within(const Locality& whole, std::int64_t first, std::int64_t stride,
                         std::int64_t count) {
  Locality part{.window = std::max<std::int64_t>(whole.window / stride, 1)};
  for (const std::int64_t run : whole.runs) {
    const std::int64_t start = std::max<std::int64_t>(run - first, 0) / stride;
    if (start < count && (part.runs.empty() || start > part.runs.back()))
      part.runs.push_back(start);
  }
  return part;
}

/// Each of `count` samples joins up to `size` of `inner`.
Dataset joining(const Dataset& inner, std::int64_t count, std::int64_t size, std::int64_t stride,
                Collate collate) {
  return {count,
          [inner, size, stride, collate = std::move(collate)](std::int64_t index) {
            std::vector<Sample> samples(std::min(size, inner.size() - index * stride));
            for (std::int64_t i = 0; i < std::ssize(samples); ++i)
              samples[i] = inner.get(index * stride + i);
            return collate(samples);
          },
          locality_within(inner.locality(), 0, stride, count)};
}

}  // namespace

std::uint64_t draw_seed() {
  if (frontend::context.trace != nullptr)
    fail("cannot draw on the host while tracing, because every call would get that draw");
  return derive_seed(frontend::literal_value(frontend::take_random_positions(1)).value().bits, 0);
}

Dataset::Dataset(std::int64_t size, std::function<Sample(std::int64_t)> get, Locality locality)
    : size_(size) {
  if (size < 0) fail("Dataset: expected a size of 0 or more, got {}", size);
  if (!get) fail("Dataset: expected a function that gives samples, got an empty one");
  get_ = std::make_shared<const std::function<Sample(std::int64_t)>>(std::move(get));
  const std::vector<std::int64_t>& runs = locality.runs;
  if (runs.empty()) return;
  if (locality.window < 1 || runs[0] != 0 || runs.back() >= size ||
      std::ranges::adjacent_find(runs, std::greater_equal()) != runs.end())
    fail("Dataset: expected runs that rise from 0 within {} samples, and a window of 1 or more",
         size);
  locality_ = std::make_shared<const Locality>(std::move(locality));
}

const Locality& Dataset::locality() const {
  // Never destroyed: a loader may outlive `main`.
  static const Locality& none = *new Locality;
  return locality_ != nullptr ? *locality_ : none;
}

Sample Dataset::get(std::int64_t index) const {
  if (!get_) fail("Dataset: it was moved from");
  if (index < 0 || index >= size_)
    fail("Dataset: index {} is out of range for {} samples", index, size_);
  return (*get_)(index);
}

Dataset Dataset::map(std::function<Sample(Sample)> function) const {
  if (!function) fail("map: expected a function, got an empty one");
  return {size_,
          [inner = *this, function = std::move(function)](std::int64_t index) {
            return function(inner.get(index));
          },
          locality()};
}

Dataset Dataset::shuffle(std::uint64_t seed) const {
  // Each window is now a run.
  Locality windows{.window = locality().window};
  for (std::int64_t start = 0; !locality().runs.empty() && start < size_; start += windows.window)
    windows.runs.push_back(start);
  return {size_,
          [inner = *this, order = ShuffledOrder(*this, seed)](std::int64_t index) {
            return inner.get(order[index]);
          },
          std::move(windows)};
}

Dataset Dataset::slice(std::int64_t begin, std::int64_t end) const {
  if (begin < 0 || begin > end || end > size_)
    fail("slice: {} to {} is not a range among {} samples", begin, end, size_);
  return {end - begin,
          [inner = *this, begin](std::int64_t index) { return inner.get(begin + index); },
          locality_within(locality(), begin, 1, end - begin)};
}

Dataset Dataset::select(std::vector<std::int64_t> indices) const {
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= size_)
      fail("select: index {} is out of range for {} samples", index, size_);
  }
  const std::int64_t count = std::ssize(indices);
  return {count, [inner = *this, indices = std::move(indices)](std::int64_t index) {
            return inner.get(indices[index]);
          }};
}

std::pair<Dataset, Dataset> Dataset::split(double fraction) const {
  if (!(fraction >= 0 && fraction <= 1))
    fail("split: expected a fraction from 0 to 1, got {}", fraction);
  const std::int64_t first = std::llround(static_cast<long double>(size_) * fraction);
  return {slice(0, first), slice(first, size_)};
}

Dataset Dataset::batch(std::int64_t size, Remainder remainder, Collate collate) const {
  if (size < 1) fail("batch: expected a size of 1 or more, got {}", size);
  if (!collate) fail("batch: expected a function that joins samples, got an empty one");
  const bool has_short_batch = remainder == Remainder::keep && size_ % size != 0;
  return joining(*this, size_ / size + (has_short_batch ? 1 : 0), size, size, std::move(collate));
}

Dataset Dataset::windows(std::int64_t size, std::int64_t stride, Collate collate) const {
  if (size < 1 || stride < 1)
    fail("windows: expected a size and a stride of 1 or more, got {} and {}", size, stride);
  if (size > size_) fail("windows: {} samples make no window of {}", size_, size);
  if (!collate) fail("windows: expected a function that joins samples, got an empty one");
  return joining(*this, (size_ - size) / stride + 1, size, stride, std::move(collate));
}

Dataset Dataset::weighted(const std::vector<double>& weights,
                          std::optional<std::int64_t> count) const {
  if (std::ssize(weights) != size_)
    fail("weighted: expected a weight for each of {} samples, got {}", size_, weights.size());
  const auto wrong = std::ranges::find_if(weights, [](double weight) { return !(weight >= 0); });
  if (wrong != weights.end())
    fail("weighted: expected weights of 0 or more, got {} for sample {}", *wrong,
         wrong - weights.begin());
  std::vector<double> totals(weights.size());
  std::partial_sum(weights.begin(), weights.end(), totals.begin());
  if (totals.empty() || !std::isnormal(totals.back()))
    fail("weighted: expected weights whose sum is finite and above 0");
  return {count.value_or(size_),
          [inner = *this, totals = std::move(totals)](std::int64_t /*index*/) {
            const double drawn = Draws().fraction() * totals.back();
            return inner.get(std::ranges::upper_bound(totals, drawn) - totals.begin());
          }};
}

Dataset from_tensors(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail("from_tensors: expected one tensor or more, got none");
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() == 0) fail("from_tensors: a tensor of rank 0 has no rows");
    if (tensor.shape(0) != tensors[0].shape(0)) {
      fail("from_tensors: expected equal numbers of rows, got shapes {} and {}", tensors[0].shape(),
           tensor.shape());
    }
  }
  eval(tensors);
  // Each has the type of one row, and the storage of all.
  std::vector<ir::StoredTensor> fields;
  fields.reserve(tensors.size());
  for (const Tensor& tensor : tensors) fields.emplace_back(on_host(tensor)).type.shape.erase(0);
  return {tensors[0].shape(0).value(), [fields = std::move(fields)](std::int64_t index) {
            Sample sample;
            sample.reserve(fields.size());
            for (const auto& [type, storage] : fields) {
              const std::int64_t bytes = type.bytes().value();
              sample.push_back(as_tensor({type, ir::view_of(storage, index * bytes, bytes)}));
            }
            return sample;
          }};
}

}  // namespace sinter::data
