#pragma once

#include <sinter/state.h>
#include <sinter/tensor.h>

#include <vector>

/// Tensors of which each rank keeps a part: their elements in order, with zeros at the end to make
/// the parts equal. Shapes are constant.
namespace sinter::frontend {

Tensor own_part(const Tensor& whole);
/// This rank's part of the mean over the ranks of each.
std::vector<Tensor> own_parts_of_means(const std::vector<Tensor>& wholes);
/// From every rank's `parts`.
std::vector<Tensor> wholes_of(const std::vector<Tensor>& parts, const std::vector<Shape>& shapes);

/// A visitor that is also told which of the tensors that it visits are such parts.
class ShardVisitor : public StateVisitor {
 public:
  virtual void on_shard(const Tensor& part, const Shape& whole) = 0;
};

}  // namespace sinter::frontend
