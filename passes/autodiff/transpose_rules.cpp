#include <algorithm>
#include <numeric>

#include "graph/support/fail.h"
#include "passes/autodiff/transpose.h"
#include "passes/autodiff/value.h"
#include "passes/complex/fourier.h"

namespace sinter::passes::autodiff {
namespace {

using ir::NodeId;
using ir::Op;

/// A few padded slices fuse into one sum. Past that, each would cost a pass over the whole tensor.
constexpr int max_padded_terms = 8;

std::vector<int> all_axes(int rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

std::vector<int> last_two_swapped(int rank) {
  std::vector<int> axes = all_axes(rank);
  std::swap(axes[rank - 2], axes[rank - 1]);
  return axes;
}

class Rule {
 public:
  Rule(Transposer& transposer, Builder& builder, const ir::Node& node, NodeId cotangent)
      : transposer_(transposer), builder_(builder), node_(node), cotangent_(cotangent) {}

  void apply() {
    switch (node_.op) {
      case Op::cast: {
        const bool adds_a_part = is_complex(node_.type.dtype) && !is_complex(type(0).dtype);
        give(0, builder_.cast(adds_a_part ? builder_.add(Op::real, {cotangent_}) : cotangent_,
                              type(0).dtype));
        break;
      }
      case Op::real:
        give(0, builder_.add(Op::complex, {cotangent_, builder_.full(node_.type, 0)}));
        break;
      case Op::imag:
        give(0, builder_.add(Op::complex, {builder_.full(node_.type, 0), cotangent_}));
        break;
      case Op::complex:
        if (is_linear(0)) give(0, builder_.add(Op::real, {cotangent_}));
        if (is_linear(1)) give(1, builder_.add(Op::imag, {cotangent_}));
        break;
      case Op::view_as_real: give(0, builder_.add(Op::view_as_complex, {cotangent_})); break;
      case Op::view_as_complex: give(0, builder_.add(Op::view_as_real, {cotangent_})); break;
      case Op::fourier:
        give(0, transposed_transform(builder_, node_.get<ir::FourierParameters>(), cotangent_));
        break;
      case Op::negate: give(0, builder_.add(Op::negate, {cotangent_})); break;
      case Op::add:
        give(0, cotangent_);
        give(1, cotangent_);
        break;
      case Op::subtract:
        give(0, cotangent_);
        give(1, builder_.add(Op::negate, {cotangent_}));
        break;
      case Op::multiply: {
        const int linear = is_linear(0) ? 0 : 1;
        give(linear, builder_.add(Op::multiply, {cotangent_, value(1 - linear)}));
        break;
      }
      case Op::divide: give(0, builder_.add(Op::divide, {cotangent_, value(1)})); break;
      case Op::select:
        if (is_linear(1)) give(1, builder_.add(Op::select, {value(0), cotangent_, zeros(1)}));
        if (is_linear(2)) give(2, builder_.add(Op::select, {value(0), zeros(2), cotangent_}));
        break;
      case Op::reshape: give(0, builder_.reshape(cotangent_, type(0).shape)); break;
      case Op::broadcast: broadcast(); break;
      case Op::permute: permute(node_.get<ir::PermuteAttributes>().axes); break;
      case Op::slice: slice(node_.get<ir::SliceAttributes>()); break;
      case Op::window: give(0, counterpart(Op::overlap_add, {cotangent_})); break;
      case Op::overlap_add: give(0, counterpart(Op::window, {cotangent_})); break;
      case Op::all_reduce: give(0, counterpart(Op::all_reduce, {cotangent_})); break;
      case Op::all_gather: give(0, counterpart(Op::reduce_scatter, {cotangent_})); break;
      case Op::reduce_scatter: give(0, counterpart(Op::all_gather, {cotangent_})); break;
      case Op::broadcast_from: give(0, counterpart(Op::reduce_to, {cotangent_})); break;
      case Op::reduce_to: give(0, counterpart(Op::broadcast_from, {cotangent_})); break;
      case Op::pad: pad(node_.get<ir::PadAttributes>()); break;
      case Op::concatenate: concatenate(node_.get<ir::AxisAttributes>().axis); break;
      case Op::gather: gather(node_.get<ir::AxisAttributes>().axis); break;
      case Op::scatter: scatter(node_.get<ir::ScatterAttributes>()); break;
      case Op::slice_update:
        if (is_linear(1)) give(1, counterpart(Op::slice, {cotangent_}));
        if (is_linear(0)) give(0, counterpart(Op::slice_update, {cotangent_, zeros(1)}));
        break;
      case Op::reduce:
        give(0, restore_axes(builder_, cotangent_, type(0).shape,
                             node_.get<ir::ReduceAttributes>().axes));
        break;
      case Op::cumulative: {
        ir::CumulativeAttributes how = node_.get<ir::CumulativeAttributes>();
        how.reverse = !how.reverse;
        give(0, builder_.add(Op::cumulative, {cotangent_}, how));
        break;
      }
      case Op::matmul: matmul(); break;
      default: fail_internal("a derivative rule applied {} to a tangent", node_.op);
    }
  }

 private:
  const ir::TensorType& type(std::size_t i) const {
    return transposer_.source(node_.operands[i]).type;
  }
  bool is_linear(std::size_t i) const { return transposer_.is_linear(node_.operands[i]); }
  NodeId value(std::size_t i) { return transposer_.value(node_.operands[i]); }
  NodeId zeros(std::size_t i) { return builder_.full(type(i), 0); }
  void give(std::size_t i, NodeId term) { transposer_.add_term(builder_, node_.operands[i], term); }
  NodeId take_sum(std::size_t i) { return transposer_.take_sum(builder_, node_.operands[i]); }
  /// `op` with the node's own attributes.
  NodeId counterpart(Op op, std::vector<NodeId> operands) {
    return builder_.add(op, std::move(operands), node_.attributes);
  }

  void broadcast() {
    const Shape& whole = node_.type.shape;
    const Shape& part = type(0).shape;
    const int added = whole.rank() - part.rank();
    std::vector<int> axes = all_axes(whole.rank());
    std::erase_if(axes, [&](int axis) {
      return whole[axis] == (axis < added ? Dim(1) : part[axis - added]);
    });
    give(0, builder_.reshape(builder_.reduce(ir::Reduction::sum, cotangent_, axes), part));
  }

  void permute(const std::vector<int>& axes) {
    std::vector<int> inverse(axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) inverse[axes[i]] = static_cast<int>(i);
    give(0, builder_.permute(cotangent_, std::move(inverse)));
  }

  /// The padding that puts `region` back in its place, if it has no gaps.
  std::optional<ir::PadAttributes> padding_around(const ir::SliceAttributes& region) const {
    ir::PadAttributes padding{region.starts, {}};
    for (int axis = 0; axis < region.shape.rank(); ++axis) {
      const Dim& extent = region.shape[axis];
      if (region.steps[axis] != 1 && extent != 1) return std::nullopt;
      padding.after.push_back(type(0).shape[axis] - region.starts[axis] - extent);
      // An empty slice may start outside of the tensor.
      const bool is_inside =
          ir::known_at_most(1, extent) ||
          (ir::known_at_most(0, padding.before[axis]) && ir::known_at_most(0, padding.after[axis]));
      if (!is_inside) return std::nullopt;
    }
    return padding;
  }

  void slice(const ir::SliceAttributes& region) {
    if (transposer_.terms(node_.operands[0]) >= max_padded_terms) {
      const NodeId sum = take_sum(0);
      const NodeId part = builder_.add(Op::add, {counterpart(Op::slice, {sum}), cotangent_});
      give(0, counterpart(Op::slice_update, {sum, part}));
    } else if (std::optional<ir::PadAttributes> padding = padding_around(region)) {
      const NodeId zero = builder_.full({node_.type.dtype, {}}, 0);
      give(0, builder_.add(Op::pad, {cotangent_, zero}, std::move(*padding)));
    } else {
      give(0, counterpart(Op::slice_update, {zeros(0), cotangent_}));
    }
  }

  void pad(const ir::PadAttributes& padding) {
    const Shape& inner = type(0).shape;
    const ir::SliceAttributes region{padding.before, std::vector<std::int64_t>(inner.size(), 1),
                                     inner};
    if (is_linear(0)) give(0, builder_.add(Op::slice, {cotangent_}, region));
    if (is_linear(1)) {
      const NodeId border = builder_.add(Op::slice_update, {cotangent_, zeros(0)}, region);
      give(1, builder_.reduce(ir::Reduction::sum, border, all_axes(inner.rank())));
    }
  }

  void concatenate(int axis) {
    Dim start = 0;
    for (std::size_t i = 0; i < node_.operands.size(); ++i) {
      const Dim& extent = type(i).shape[axis];
      if (is_linear(i)) {
        give(i, builder_.add(Op::slice, {cotangent_},
                             slice_along(node_.type.shape, axis, start, extent)));
      }
      start = start + extent;
    }
  }

  void gather(int axis) {
    const Shape& whole = type(0).shape;
    if (node_.type.shape[axis] != 1 || transposer_.terms(node_.operands[0]) >= max_padded_terms) {
      give(0, builder_.add(Op::scatter, {take_sum(0), value(1), cotangent_},
                           ir::ScatterAttributes{axis, true, node_.type.shape[axis] == 1}));
      return;
    }
    // One pick from each line, as in a cross-entropy: a selection fuses where a scatter does not.
    // Gathering the positions checks the indices, and resolves the negative ones.
    const NodeId all = builder_.positions(whole, axis);
    const NodeId picked = builder_.broadcast(counterpart(Op::gather, {all, value(1)}), whole);
    give(0, builder_.add(Op::select, {builder_.add(Op::equal, {all, picked}),
                                      builder_.broadcast(cotangent_, whole), zeros(0)}));
  }

  void scatter(const ir::ScatterAttributes& how) {
    const NodeId indices = value(1);
    const ir::AxisAttributes along{how.axis};
    if (is_linear(2)) {
      NodeId term = builder_.add(Op::gather, {cotangent_, indices}, along);
      if (!how.accumulate && !how.unique && type(1).shape[how.axis] != 1) {
        // Scattering each update's own position shows which one was written last.
        const NodeId own = builder_.positions(type(1).shape, how.axis);
        const NodeId last =
            counterpart(Op::scatter, {builder_.full({i64, type(0).shape}, 0), indices, own});
        const NodeId wins =
            builder_.add(Op::equal, {builder_.add(Op::gather, {last, indices}, along), own});
        term = builder_.add(Op::select, {wins, term, zeros(2)});
      }
      give(2, term);
    }
    if (is_linear(0)) {
      give(0,
           how.accumulate ? cotangent_ : counterpart(Op::scatter, {cotangent_, indices, zeros(2)}));
    }
  }

  void matmul() {
    const std::vector<int> swap = last_two_swapped(node_.type.shape.rank());
    const bool is_left = is_linear(0);
    NodeId target = node_.operands[is_left ? 0 : 1];
    const NodeId other = value(is_left ? 1 : 0);
    const ir::Node& operand = transposer_.source(target);
    std::vector<NodeId> factors;
    if (operand.op == Op::permute && operand.get<ir::PermuteAttributes>().axes == swap) {
      // Transposing an operand is free, and transposing the product is not.
      target = operand.operands[0];
      factors = {other, builder_.permute(cotangent_, swap)};
    } else {
      factors = {cotangent_, builder_.permute(other, swap)};
    }
    if (!is_left) std::swap(factors[0], factors[1]);
    transposer_.add_term(builder_, target, builder_.add(Op::matmul, std::move(factors)));
  }

  Transposer& transposer_;
  Builder& builder_;
  const ir::Node& node_;
  NodeId cotangent_;
};

}  // namespace

void transpose_node(Transposer& transposer, Builder& builder, const ir::Node& node,
                    NodeId cotangent) {
  Rule(transposer, builder, node, cotangent).apply();
}

}  // namespace sinter::passes::autodiff
