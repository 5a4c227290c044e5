#include <sinter/ops.h>

#include <map>

#include "frontend/core/record.h"
#include "frontend/distributed/collectives.h"
#include "graph/support/fail.h"
#include "graph/types/dtype.h"

namespace sinter {
namespace frontend {

std::vector<Bucket> fill_buckets(const std::vector<Tensor>& gradients, std::int64_t limit) {
  std::vector<Bucket> full;
  std::map<DType, Bucket> open;
  for (std::size_t i = gradients.size(); i-- > 0;) {
    const Tensor& gradient = gradients[i];
    if (!gradient.is_defined()) continue;
    const DType dtype = ir::compute_dtype(gradient.dtype());
    // A gradient of a symbolic size goes alone.
    const std::int64_t bytes =
        gradient.shape().is_constant() ? gradient.elements().value() * size_of(dtype) : limit;
    Bucket& bucket = open[dtype];
    // A large gradient that goes alone is not copied.
    if (!bucket.members.empty() && bytes > limit - bucket.bytes)
      full.push_back(std::exchange(bucket, {}));
    bucket.members.push_back(i);
    bucket.bytes += bytes;
  }
  for (auto& [dtype, bucket] : open) full.push_back(std::move(bucket));
  return full;
}

std::vector<Tensor> Collectives::average(const std::vector<Tensor>& gradients,
                                         const distributed::AverageOptions& options) const {
  const Tensor& weight = options.weight;
  if (options.bucket_bytes < 1)
    fail("average_gradients: expected buckets of 1 byte or more, got {}", options.bucket_bytes);
  if (weight.is_defined() && weight.rank() != 0)
    fail("average_gradients: expected a weight of rank 0, got shape {}", weight.shape());
  for (const Tensor& gradient : gradients) {
    if (gradient.is_defined() && !is_floating(gradient.dtype()))
      fail("average_gradients: expected floating gradients, got {}", gradient.dtype());
  }
  if (is_alone) return gradients;

  const std::vector<Bucket> buckets = fill_buckets(gradients, options.bucket_bytes);
  if (buckets.empty()) return gradients;
  // The weights go first, so that their sum is there when the first bucket is.
  std::vector<Tensor> packed;
  const Device device = gradients[buckets[0].members[0]].device();
  if (weight.is_defined()) packed.push_back(place(astype(weight, f64), device));
  for (const Bucket& bucket : buckets) {
    const DType dtype = ir::compute_dtype(gradients[bucket.members[0]].dtype());
    std::vector<Tensor> parts;
    parts.reserve(bucket.members.size());
    for (const std::size_t i : bucket.members)
      parts.push_back(reshape(astype(gradients[i], dtype), {gradients[i].elements()}));
    const Tensor flat = parts.size() == 1 ? parts[0] : concatenate(parts);
    // A rank with no samples has the mean of nothing for its gradient.
    packed.push_back(weight.is_defined() ? where(weight == 0, 0, flat * astype(weight, dtype))
                                         : flat);
  }

  const std::vector<Tensor> sums = exchange(ir::Op::all_reduce, packed);
  std::vector<Tensor> means(gradients.size());
  for (std::size_t next = weight.is_defined() ? 1 : 0; const Bucket& bucket : buckets) {
    const Tensor& flat = sums[next++];
    Dim start = 0;
    for (const std::size_t i : bucket.members) {
      const Tensor& own = gradients[i];
      const Tensor sum = reshape(narrow(flat, 0, start, own.elements()), own.shape());
      means[i] = astype(weight.is_defined() ? sum / astype(sums[0], sum.dtype()) : sum / ranks,
                        own.dtype());
      start = start + own.elements();
    }
  }
  return means;
}

}  // namespace frontend

std::vector<Tensor> distributed::average_gradients(const std::vector<Tensor>& gradients,
                                                   const AverageOptions& options) {
  const frontend::OpCall call("average_gradients", SourceLocation{});
  return frontend::collectives().average(gradients, options);
}

}  // namespace sinter
