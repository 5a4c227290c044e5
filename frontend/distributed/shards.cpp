#include "frontend/distributed/shards.h"

#include <sinter/ops.h>

#include "frontend/distributed/collectives.h"

namespace sinter::frontend {
namespace {

std::int64_t part_size(const Shape& whole, int ranks) {
  return (whole.elements().value() + ranks - 1) / ranks;
}

/// With a row for each rank.
Tensor as_parts(const Tensor& whole, int ranks) {
  const std::int64_t size = part_size(whole.shape(), ranks);
  const Dim missing = size * ranks - whole.elements();
  Tensor flat = reshape(whole, {whole.elements()});
  if (missing != 0) flat = concatenate({flat, zeros({missing}, {whole.dtype(), whole.device()})});
  return reshape(flat, {ranks, size});
}

/// Exchanges tensors of rank 2 in buckets, joined along their last axis.
std::vector<Tensor> exchange_rows(ir::Op op, const std::vector<Tensor>& tensors) {
  const std::vector<Bucket> buckets =
      fill_buckets(tensors, distributed::AverageOptions().bucket_bytes);
  std::vector<Tensor> joined;
  for (const Bucket& bucket : buckets) {
    std::vector<Tensor> members;
    members.reserve(bucket.members.size());
    for (const std::size_t i : bucket.members) members.push_back(tensors[i]);
    joined.push_back(members.size() == 1 ? members[0] : concatenate(members, 1));
  }
  joined = collectives().exchange(op, joined);
  std::vector<Tensor> results(tensors.size());
  for (std::size_t next = 0; const Bucket& bucket : buckets) {
    const Tensor& all = joined[next++];
    const Tensor rows =
        reshape(all, {op == ir::Op::all_gather ? collectives().ranks : 1, all.shape(-1)});
    Dim start = 0;
    for (const std::size_t i : bucket.members) {
      results[i] = astype(narrow(rows, 1, start, tensors[i].shape(1)), tensors[i].dtype());
      start = start + tensors[i].shape(1);
    }
  }
  return results;
}

}  // namespace

Tensor own_part(const Tensor& whole) {
  return as_parts(whole, distributed::world_size())[distributed::rank()];
}

std::vector<Tensor> own_parts_of_means(const std::vector<Tensor>& wholes) {
  const int ranks = distributed::world_size();
  std::vector<Tensor> parts = wholes;
  for (Tensor& part : parts) part = as_parts(part, ranks);
  parts = exchange_rows(ir::Op::reduce_scatter, parts);
  for (Tensor& part : parts) part = part[0] / ranks;
  return parts;
}

std::vector<Tensor> wholes_of(const std::vector<Tensor>& parts, const std::vector<Shape>& shapes) {
  std::vector<Tensor> wholes = parts;
  for (Tensor& whole : wholes) whole = reshape(whole, {1, whole.elements()});
  wholes = exchange_rows(ir::Op::all_gather, wholes);
  for (std::size_t i = 0; i < wholes.size(); ++i)
    wholes[i] = reshape(narrow(flatten(wholes[i]), 0, 0, shapes[i].elements()), shapes[i]);
  return wholes;
}

}  // namespace sinter::frontend
