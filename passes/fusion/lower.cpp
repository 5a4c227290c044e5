#include "passes/fusion/lower.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "graph/support/fail.h"
#include "graph/types/dtype.h"
#include "passes/fusion/kernel_builder.h"
#include "passes/fusion/loop_nest.h"
#include "passes/fusion/roots.h"
#include "passes/fusion/views.h"
#include "passes/stages/spellings.h"

namespace sinter::passes {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;
using ir::OpClass;
using Level = Store::Level;

/// Lowers a group for one choice of loops. Its recursion is bounded, because `choose_roots` limits
/// how much is computed between roots.
class Lowering {
 public:
  Lowering(const ir::Graph& graph, const std::vector<bool>& is_root, const LoopNest& nest,
           NodeId anchor, const FusionRules& rules)
      : graph_(graph),
        is_root_(is_root),
        nest_(nest),
        anchor_(anchor),
        rules_(rules),
        builder_(graph, nest) {}

  void add_root(const GroupRoot& root) {
    const Node& node = graph_[root.node];
    nodes_.push_back(root.node);
    if (ir::info(node.op).op_class == OpClass::update) return add_update(root.node);

    Position position;
    Level level = Level::outer;
    ValueId value = none;
    if (node.op == Op::reduce) {
      value = reduce(node, position, level);
    } else if (node.op == Op::cumulative) {
      position = nest_.position();
      level = Level::inner;
      value = builder_.running(node.get<ir::CumulativeAttributes>().kind, node.type.dtype,
                               this->value(node.operands[0], position, none));
    } else if (node.op == Op::run_in_parts) {
      position = nest_.position();
      level = Level::inner;
      value = run_in_parts(node);
    } else if (has_own_loops(node)) {
      position = nest_.outer_position();
      value = node.op == Op::matmul ? matmul(node) : overlap_add(node);
    } else if (follows_product(root.node, position) || place(node, position, level)) {
      value = compute(node, position, none);
    }
    if (value == none) return;
    const Index& address = address_of(position, node.type.shape);
    members_[root.node] = {address, level == Level::stacked ? none : value};
    if (root.is_written) builder_.store(root.node, address, value, none, level);
  }

  ValueId read_stage(const StageAccess& access) {
    return value(access.node, position_in(access.loops), none);
  }
  void write_stage(const StageAccess& access) {
    const Index address =
        space().flatten(position_in(access.loops), graph_[access.node].type.shape);
    builder_.store(access.node, address, none, none, Level::outer);
  }

  const std::map<int, Dim>& wanted_splits() { return space().wanted_splits(); }

  std::variant<LoweredGroup, Refusal> finish() {
    if (refusal_) return *refusal_;
    std::optional<LoweredGroup> group = builder_.finish();
    const bool is_split =
        group && group->row_loops > 0 &&
        (group->row_loops > 1 || group->column_loops > 1 || group->kernel.inner_axes > 1);
    if (!group || (is_split && !rules_.splits_products()))
      return Refusal{"it would break up an axis of the matrix product"};
    std::sort(nodes_.begin(), nodes_.end());
    nodes_.erase(std::unique(nodes_.begin(), nodes_.end()), nodes_.end());
    group->nodes = std::move(nodes_);
    return std::move(*group);
  }

 private:
  struct Member {
    Index address;
    ValueId value = none;
  };

  /// A group is lowered again at each merge, and its values mostly lie alike. So the last answers
  /// of `place` and `address_of` are kept.
  struct Placed {
    Shape shape;
    Position position;
    Level level;
  };
  struct Flattened {
    Shape shape;
    Position position;
    Index address;
  };

  /// Valid until the next call.
  const Index& address_of(const Position& position, const Shape& shape) {
    if (!flattened_ || flattened_->shape != shape || flattened_->position != position)
      flattened_ = {shape, position, space().flatten(position, shape)};
    return flattened_->address;
  }

  Position position_in(const StageLoops& loops) const {
    Position position(loops.size());
    for (std::size_t axis = 0; axis < loops.size(); ++axis) {
      for (const int loop : loops[axis])
        position[axis] = position[axis] * nest_.loops()[loop].extent + Index::of(loop);
    }
    return position;
  }

  IndexSpace& space() { return builder_.space(); }
  const Shape& operand_shape(const Node& node, int index) const {
    return graph_[node.operands[index]].type.shape;
  }

  void refuse(std::string reason) {
    if (!refusal_) refusal_ = Refusal{std::move(reason)};
  }

  /// Where `id` has the element that the product is at, if it is made from that element alone.
  std::optional<Position> position_after_product(NodeId id, int& nodes_left) {
    const Node& node = graph_[id];
    if (id == anchor_) return nest_.outer_position();
    const bool keeps_elements =
        ir::is_elementwise(node.op) || node.op == Op::reshape || node.op == Op::permute;
    if (!keeps_elements || --nodes_left < 0) return std::nullopt;
    for (const NodeId operand : node.operands) {
      if (is_root_[operand] && !members_.contains(operand)) continue;
      std::optional<Position> found = position_after_product(operand, nodes_left);
      if (!found) continue;
      if (node.op == Op::reshape)
        return space().reshape(*found, graph_[operand].type.shape, node.type.shape);
      if (node.op != Op::permute) return found;
      Position permuted;
      for (const int axis : node.get<ir::PermuteAttributes>().axes)
        permuted.push_back((*found)[axis]);
      return permuted;
    }
    return std::nullopt;
  }

  /// An epilogue may store the rows of a product in any order, as long as its columns stay
  /// together.
  bool follows_product(NodeId id, Position& position) {
    if (!rules_.splits_products() || graph_[anchor_].op != Op::matmul ||
        !members_.contains(anchor_))
      return false;
    int nodes_left = 64;
    std::optional<Position> found = position_after_product(id, nodes_left);
    const int column_loop = nest_.outer_position().back().terms.back().variable;
    if (!found || address_of(*found, graph_[id].type.shape).coefficient(column_loop) != 1)
      return false;
    position = std::move(*found);
    return true;
  }

  /// Lays an elementwise root over the loops in row-major order.
  bool place(const Node& node, Position& position, Level& level) {
    const Shape& shape = node.type.shape;
    if (placed_ && placed_->shape == shape) {
      position = placed_->position;
      level = placed_->level;
      return true;
    }
    const Dim elements = shape.elements();
    const Shape outer = nest_.outer_shape();
    if (elements == outer.elements()) {
      position = space().reshape(nest_.outer_position(), outer, shape);
    } else if (elements == nest_.shape().elements() &&
               (graph_[anchor_].op == Op::reduce || graph_[anchor_].op == Op::cumulative ||
                graph_[anchor_].op == Op::run_in_parts)) {
      position = space().reshape(nest_.position(), nest_.shape(), shape);
      level = Level::inner;
    } else if (elements == 1 && !has_own_loops(graph_[anchor_]) &&
               ir::known_at_most(1, outer.elements())) {
      position.resize(shape.size());
      level = Level::once;
    } else {
      refuse(
          text("{} has shape {}, which does not fit a loop over {}", describe(node), shape, outer));
      return false;
    }
    placed_ = {shape, position, level};
    return true;
  }

  /// The sum down the columns of the rows that the anchor reduces, if `node` is that.
  ValueId stacked_sum(const Node& node, Position& kept) {
    const auto& [kind, axes] = node.get<ir::ReduceAttributes>();
    const Shape& shape = operand_shape(node, 0);
    const int last_outer = std::countr_zero(nest_.inner_loops()) - 1;
    if (!rules_.stacks_sums() || kind != ir::Reduction::sum || node.type.dtype != f32 ||
        axes.size() != 1 || axes[0] + 2 != shape.rank() ||
        shape.elements() != nest_.shape().elements() || std::popcount(nest_.inner_loops()) != 1 ||
        last_outer + 2 != std::ssize(nest_.loops()))
      return none;
    const Position position = space().reshape(nest_.position(), nest_.shape(), shape);
    if (position[axes[0]] != Index::of(last_outer) ||
        position.back() != Index::of(last_outer + 1) ||
        shape[axes[0]] != nest_.loops()[last_outer].extent)
      return none;
    kept = position;
    kept.erase(kept.begin() + axes[0]);
    return builder_.stacked(f32, value(node.operands[0], position, none));
  }

  ValueId reduce(const Node& node, Position& kept, Level& level) {
    const auto& [kind, axes] = node.get<ir::ReduceAttributes>();
    const Shape& shape = operand_shape(node, 0);
    bool fits = shape.elements() == nest_.shape().elements() &&
                node.type.shape.elements() == nest_.outer_shape().elements();
    const Position position =
        fits ? space().reshape(nest_.position(), nest_.shape(), shape) : Position();
    for (int axis = 0; fits && axis < shape.rank(); ++axis) {
      const bool is_reduced = std::count(axes.begin(), axes.end(), axis) > 0;
      fits = (space().axes_of(position[axis]) &
              (is_reduced ? ~nest_.inner_loops() : nest_.inner_loops())) == 0;
      if (!is_reduced) kept.push_back(position[axis]);
    }
    if (!fits) {
      level = Level::stacked;
      if (const ValueId sum = stacked_sum(node, kept); sum != none) return sum;
      refuse(
          text("{} and {} reduce over different axes", describe(graph_[anchor_]), describe(node)));
      return none;
    }
    std::vector<ValueId> operands{value(node.operands[0], position, none)};
    if (ir::gives_position(kind)) operands.push_back(builder_.index(position[axes[0]]));
    return builder_.reduce(kind, node.type.dtype, std::move(operands));
  }

  ValueId matmul(const Node& node) {
    Position left = nest_.outer_position();
    Position right = left;
    left.back() = nest_.position().back();
    right[right.size() - 2] = left.back();
    const ValueId left_value = value(node.operands[0], left, none);
    return builder_.dot(node.type.dtype, left_value, value(node.operands[1], right, none));
  }

  /// Each element of the result gathers from the windows that cover it.
  ValueId overlap_add(const Node& node) {
    const auto& window = node.get<ir::WindowAttributes>();
    Position position = nest_.position();
    const Index start = position[window.axis] + position.back() * -window.dilation;
    const auto [number, rest] = space().divide(start, window.stride);
    position[window.axis] = number;
    const ValueId is_start = builder_.within(rest, 1);
    const ValueId is_covered = builder_.both(is_start, builder_.within(number, window.windows()));
    const ValueId element = value(node.operands[0], position, is_covered);
    const ValueId zero = builder_.scalar(ir::Scalar::of(0, node.type.dtype), node.type.dtype);
    return builder_.reduce(ir::Reduction::sum, node.type.dtype,
                           {builder_.select(is_covered, element, zero)});
  }

  /// The same without a loop. Position `stride * n + phase` lies in window n and in a few before
  /// it, so a loop that is split by the stride divides nothing.
  ValueId sum_of_covers(const Node& node, Position position, ValueId guard) {
    const auto& window = node.get<ir::WindowAttributes>();
    const DType wide = ir::compute_dtype(node.type.dtype);
    const auto converted = [&](ValueId term, DType dtype) {
      return wide == node.type.dtype ? term : builder_.elementwise(Op::cast, dtype, {term});
    };
    const auto [last, phase] = space().divide(position[window.axis], window.stride);
    const ValueId zero = builder_.scalar(ir::Scalar::of(0, wide), wide);
    ValueId sum = zero;
    position.emplace_back();
    for (int back = 0; back < covers_of(node); ++back) {
      position[window.axis] = last + Dim(-back * window.dilation);
      position.back() = phase + Dim(back * window.stride);
      const ValueId in_a_window = builder_.within(position[window.axis], window.windows());
      const ValueId is_covered =
          builder_.both(builder_.within(position.back(), window.size), in_a_window);
      const ValueId term = value(node.operands[0], position, builder_.both(guard, is_covered));
      sum = builder_.elementwise(Op::add, wide,
                                 {sum, builder_.select(is_covered, converted(term, wide), zero)});
    }
    return converted(sum, node.type.dtype);
  }

  ValueId run_in_parts(const Node& node) {
    const auto& [kind, part] = node.get<ir::PartsAttributes>();
    Position position = nest_.position();
    const ValueId term = value(node.operands[0], position, none);
    position.back() = space().divide(position.back(), part).first;
    return builder_.running(kind, node.type.dtype, term, value(node.operands[1], position, none),
                            part);
  }

  /// The reduction of the run that `position`, which is one of the outer loops, stands for.
  ValueId reduce_run(const Node& node, Position position) {
    const auto& [axis, kind, longest] = node.get<ir::RunsAttributes>();
    const DType dtype = node.type.dtype;
    builder_.limit_steps(value(node.operands[3], position, none));
    const Dim count = operand_shape(node, 4)[axis];
    const ValueId place = builder_.elementwise(
        Op::add, i64,
        {value(node.operands[2], position, none), builder_.index(nest_.position().back())});
    const ValueId is_inside = builder_.within(place, count);
    position[axis] =
        space().from_value(builder_.select(is_inside, place, builder_.index({})), count);
    const ValueId guard = ir::known_at_most(1, count) ? none : is_inside;
    return builder_.reduce(kind, dtype,
                           {builder_.select(is_inside, value(node.operands[4], position, guard),
                                            builder_.scalar(ir::identity_of(kind, dtype), dtype))});
  }

  void add_fill(NodeId id) {
    const Node& node = graph_[id];
    builder_.limit_steps(builder_.select(value(node.operands[1], {}, none),
                                         builder_.scalar(nest_.shape()[1], i64),
                                         builder_.scalar(Dim(0), i64)));
    const Position position = nest_.position();
    const Index address = position[0] + position[1] * nest_.shape()[0];
    builder_.store(id, address, value(node.operands[2], {}, none),
                   builder_.within(address, node.type.shape.elements()), Level::inner);
  }

  /// Writes only what changes: the plan sees to it that the result starts out as the base.
  void add_update(NodeId id) {
    const Node& node = graph_[id];
    if (node.op == Op::fill_if) return add_fill(id);
    const auto* runs = std::get_if<ir::RunsAttributes>(&node.attributes);
    const Position position = runs != nullptr ? nest_.outer_position() : nest_.position();
    ValueId update =
        runs != nullptr ? reduce_run(node, position) : value(node.operands.back(), position, none);
    if (node.op == Op::slice_update) {
      const Index address = space().flatten(sliced(node, position), node.type.shape);
      return builder_.store(id, address, update, none, Level::outer);
    }
    const ir::ScatterAttributes scatter =
        runs != nullptr ? ir::ScatterAttributes{runs->axis, true, true, runs->kind}
                        : node.get<ir::ScatterAttributes>();
    const Dim extent = node.type.shape[scatter.axis];
    const ValueId index = index_operand(node, position, none);
    const ValueId shifted =
        builder_.elementwise(Op::add, i64, {index, builder_.scalar(extent, i64)});
    const ValueId is_valid = builder_.within(shifted, 2 * extent);
    Position target = position;
    target[scatter.axis] = space().from_value(builder_.checked(index, extent, node, none), extent);
    const Index address = space().flatten(target, node.type.shape);
    if (scatter.accumulate) {
      update = builder_.elementwise(ir::combining_op(scatter.kind), node.type.dtype,
                                    {builder_.load(id, address, is_valid), update});
    }
    builder_.store(id, address, update, is_valid, runs != nullptr ? Level::outer : Level::inner);
  }

  ValueId value(NodeId id, const Position& position, ValueId guard) {
    const Node& node = graph_[id];
    const bool is_free =
        ir::info(node.op).op_class == OpClass::source && !is_buffer_input(graph_, id);
    if (!is_free && (is_root_[id] || node.op == Op::input)) return read(id, position, guard);
    const Hash key = hash_of(id, position, guard);
    if (const auto known = computed_.find(key); known != computed_.end()) return known->second;
    if (node.op != Op::input) nodes_.push_back(id);
    const ValueId result = compute(node, position, guard);
    computed_[key] = result;
    return result;
  }

  ValueId read(NodeId id, const Position& position, ValueId guard) {
    const Index& address = address_of(position, graph_[id].type.shape);
    if (const auto member = members_.find(id); member != members_.end()) {
      if (member->second.address == address && member->second.value != none)
        return member->second.value;
      refuse(text("{} is read at other positions than those at which it is computed",
                  describe(graph_[id])));
    }
    return builder_.load(id, address, guard);
  }

  ValueId compute(const Node& node, const Position& position, ValueId guard) {
    const DType dtype = node.type.dtype;
    if (ir::is_elementwise(node.op)) {
      std::vector<ValueId> operands;
      operands.reserve(node.operands.size());
      for (const NodeId operand : node.operands)
        operands.push_back(value(operand, position, guard));
      return builder_.elementwise(node.op, dtype, std::move(operands));
    }
    switch (node.op) {
      case Op::input:
        return builder_.scalar(ScalarInput{node.get<ir::InputAttributes>().index}, dtype);
      case Op::literal: return builder_.scalar(node.get<ir::LiteralAttributes>().value, dtype);
      case Op::dimension: return builder_.scalar(node.get<ir::DimensionAttributes>().value, dtype);
      case Op::iota: return builder_.index(position[0]);
      case Op::pad: return pad(node, position, guard);
      case Op::concatenate: return concatenate(node, position, guard);
      case Op::gather: return gather(node, position, guard);
      case Op::pack_bytes: return words(node, position, guard);
      case Op::overlap_add: return sum_of_covers(node, position, guard);
      case Op::reduce: return statistic(node);
      default: return value(node.operands[0], viewed(space(), graph_, node, position), guard);
    }
  }

  /// A reduction to one element that is no root. It goes through the inner loops of its user.
  ValueId statistic(const Node& node) {
    Index flat;
    Dim points = 1;
    for (int loop = 0; loop < std::ssize(nest_.loops()); ++loop) {
      const auto& [axis, extent, role] = nest_.loops()[loop];
      if (role != LoopNest::Role::inner) continue;
      flat = flat * extent + Index::of(loop);
      points = points * extent;
    }
    const ir::Reduction kind = node.get<ir::ReduceAttributes>().kind;
    const Shape& shape = operand_shape(node, 0);
    if (shape.elements() != points || ir::gives_position(kind)) {
      refuse(text("{} and {} need different loops", describe(graph_[anchor_]), describe(node)));
      return builder_.scalar(ir::Scalar::of(0, node.type.dtype), node.type.dtype);
    }
    return builder_.reduce(kind, node.type.dtype,
                           {value(node.operands[0], space().unflatten(flat, shape), none)});
  }

  /// The bytes are in memory, side by side.
  ValueId words(const Node& node, const Position& position, ValueId guard) {
    const NodeId bytes = holder_of(graph_, is_root_, node.operands[0]);
    if (members_.contains(bytes))
      refuse(text("{} is read four elements at a time", describe(graph_[bytes])));
    return builder_.load_as(node.type, bytes, address_of(position, node.type.shape), guard);
  }

  ValueId pad(const Node& node, Position position, ValueId guard) {
    const auto& widths = node.get<ir::PadAttributes>();
    ValueId is_inside = none;
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      if (widths.before[axis] == 0 && widths.after[axis] == 0) continue;
      position[axis] = position[axis] + -widths.before[axis];
      // The gradient of a slice may be padded by far more than its own length.
      const bool is_wide = !ir::known_at_most(widths.before[axis] + widths.after[axis], 1024);
      is_inside = builder_.both(
          is_inside, builder_.within(position[axis], operand_shape(node, 0)[axis], is_wide));
    }
    const ValueId inside = value(node.operands[0], position, builder_.both(guard, is_inside));
    return is_inside == none
               ? inside
               : builder_.select(is_inside, inside, value(node.operands[1], {}, guard));
  }

  /// A roll of whole rows reads each at one place. Gives `none` for any other concatenation.
  ValueId roll_rows(const Node& node, Position position) {
    constexpr int least_row = 16;
    const int axis = node.get<ir::AxisAttributes>().axis;
    const Shape& shape = node.type.shape;
    const Shape row(std::vector<Dim>(shape.begin() + axis + 1, shape.end()));
    const std::optional<Dim> shift = stages::roll_of(graph_, node);
    if (!shift || ir::estimate(row.elements()) < least_row || is_root_[node.operands[0]] ||
        is_root_[node.operands[1]])
      return none;
    nodes_.insert(nodes_.end(), node.operands.begin(), node.operands.end());
    const Index ahead = position[axis] + *shift;
    const ValueId unwrapped = builder_.index(ahead);
    const ValueId is_inside = builder_.within(unwrapped, shape[axis]);
    position[axis] = space().from_value(
        builder_.select(is_inside, unwrapped, builder_.index(ahead + -shape[axis])), shape[axis]);
    return value(graph_[node.operands[0]].operands[0], position, none);
  }

  ValueId concatenate(const Node& node, Position position, ValueId guard) {
    if (const ValueId rolled = guard == none ? roll_rows(node, position) : none; rolled != none)
      return rolled;
    const int axis = node.get<ir::AxisAttributes>().axis;
    ValueId result = none;
    for (const NodeId part : node.operands) {
      const Dim extent = graph_[part].type.shape[axis];
      const ValueId is_inside = builder_.within(position[axis], extent, /*may_stray=*/true);
      const ValueId inside = value(part, position, builder_.both(guard, is_inside));
      result = result == none ? inside : builder_.select(is_inside, inside, result);
      position[axis] = position[axis] + -extent;
    }
    return result;
  }

  /// The indices of a gather or scatter, as i64.
  ValueId index_operand(const Node& node, const Position& position, ValueId guard) {
    ValueId index = value(node.operands[1], position, guard);
    const DType dtype = graph_[node.operands[1]].type.dtype;
    if (dtype == u64) {  // It must not wrap into a valid negative index.
      const ValueId limit = builder_.scalar(ir::Scalar::highest(i64).cast(u64), u64);
      index = builder_.elementwise(Op::minimum, u64, {index, limit});
    }
    return dtype == i64 ? index : builder_.elementwise(Op::cast, i64, {index});
  }

  ValueId gather(const Node& node, Position position, ValueId guard) {
    const int axis = node.get<ir::AxisAttributes>().axis;
    const Dim extent = operand_shape(node, 0)[axis];
    const ValueId index =
        builder_.checked(index_operand(node, position, guard), extent, node, guard);
    // A bad index becomes 0, which is itself out of range if the axis is empty.
    if (!ir::known_at_most(1, extent)) guard = builder_.both(guard, builder_.within(index, extent));
    position[axis] = space().from_value(index, extent);
    const ValueId element = value(node.operands[0], position, guard);
    if (builder_.needs(element, index)) return element;
    // Every position holds the same, as in a broadcast, but only an index that is used is checked.
    return builder_.select(builder_.within(index, extent), element, element);
  }

  const ir::Graph& graph_;
  const std::vector<bool>& is_root_;
  const LoopNest& nest_;
  NodeId anchor_;
  const FusionRules& rules_;
  KernelBuilder builder_;
  std::unordered_map<NodeId, Member> members_;
  std::unordered_map<Hash, ValueId> computed_;
  std::vector<NodeId> nodes_;
  std::optional<Refusal> refusal_;
  std::optional<Placed> placed_;
  std::optional<Flattened> flattened_;
};

/// The first reduction of rows, or else the first root with loops of its own, or else the first
/// that is more than one element.
NodeId choose_anchor(const ir::Graph& graph, std::span<const GroupRoot> roots) {
  const auto rank = [&](const GroupRoot& root) {
    const Node& node = graph[root.node];
    if (reduces_rows(graph, node)) return 3;
    return has_own_loops(node) ? 2 : static_cast<int>(node.type.shape.elements() != 1);
  };
  return std::max_element(roots.begin(), roots.end(),
                          [&](const GroupRoot& a, const GroupRoot& b) { return rank(a) < rank(b); })
      ->node;
}

bool is_product_of_windows(const ir::Graph& graph, const std::vector<bool>& is_root,
                           const Node& node) {
  return node.op == Op::matmul && std::ranges::any_of(node.operands, [&](NodeId id) {
           while (!is_root[id] && ir::is_view(graph[id].op) && graph[id].op != Op::window)
             id = graph[id].operands[0];
           return !is_root[id] && graph[id].op == Op::window;
         });
}

std::optional<Refusal> check_company(const ir::Graph& graph, std::span<const GroupRoot> roots,
                                     NodeId anchor) {
  for (const GroupRoot& root : roots) {
    const Node& node = graph[root.node];
    if (roots.size() > 1 && ir::info(node.op).op_class == OpClass::update) {
      return Refusal{text("{} writes only a part of its result", describe(node))};
    }
    if (root.node != anchor && has_own_loops(node) &&
        (node.op != Op::reduce || graph[anchor].op != Op::reduce)) {
      return Refusal{
          text("{} and {} need different loops", describe(graph[anchor]), describe(node))};
    }
  }
  return std::nullopt;
}

}  // namespace

int covers_of(const Node& node) {
  constexpr int most_covers = 7;
  if (node.op != Op::overlap_add) return 0;
  const auto& window = node.get<ir::WindowAttributes>();
  const std::int64_t covers = (window.size - 1) / window.stride + 1;
  const bool has_phases = window.stride == 1 || window.dilation == 1;
  return has_phases && covers <= most_covers ? static_cast<int>(covers) : 0;
}

bool has_own_loops(const Node& node) {
  const OpClass op_class = ir::info(node.op).op_class;
  return (op_class == OpClass::reduction && covers_of(node) == 0) || op_class == OpClass::update;
}

bool reduces_rows(const ir::Graph& graph, const Node& node) {
  return node.op == Op::reduce &&
         std::ranges::count(node.get<ir::ReduceAttributes>().axes,
                            graph[node.operands[0]].type.shape.rank() - 1) > 0;
}

bool is_buffer_input(const ir::Graph& graph, NodeId node) {
  return graph[node].op == Op::input &&
         graph.inputs[graph[node].get<ir::InputAttributes>().index].kind != ir::InputKind::scalar;
}

StagedGroup lower_stages(const ir::Graph& graph, const std::vector<Dim>& extents,
                         std::span<const StageAccess> reads, std::span<const StageAccess> writes,
                         const FusionRules& rules) {
  const LoopNest nest(extents);
  const std::vector<bool> is_root(graph.size());
  Lowering lowering(graph, is_root, nest, ir::no_node, rules);
  std::vector<ValueId> values;
  for (const StageAccess& access : reads) values.push_back(lowering.read_stage(access));
  for (const StageAccess& access : writes) lowering.write_stage(access);
  return {std::get<LoweredGroup>(lowering.finish()), std::move(values)};
}

std::variant<LoweredGroup, Refusal> lower_group(const ir::Graph& graph,
                                                const std::vector<bool>& is_root,
                                                std::span<const GroupRoot> roots,
                                                const FusionRules& rules) {
  const NodeId anchor = choose_anchor(graph, roots);
  if (std::optional<Refusal> refusal = check_company(graph, roots, anchor)) return *refusal;
  LoopNest nest(graph, anchor);
  const Op op = graph[anchor].op;
  const bool may_split =
      op != Op::run_in_parts && op != Op::scatter_runs && op != Op::fill_if &&
      (!rules.multiplies_windows() || !is_product_of_windows(graph, is_root, graph[anchor]));
  while (true) {
    Lowering lowering(graph, is_root, nest, anchor, rules);
    for (const GroupRoot& root : roots) lowering.add_root(root);
    if (!may_split || !nest.split(lowering.wanted_splits())) return lowering.finish();
  }
}

}  // namespace sinter::passes
