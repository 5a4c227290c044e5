#include "passes/stages/translate.h"

#include <algorithm>
#include <set>

#include "graph/support/fail.h"
#include "graph/types/dtype.h"
#include "graph/words.h"
#include "passes/fusion/views.h"
#include "passes/stages/fold.h"
#include "passes/stages/placement.h"
#include "passes/stages/positions.h"
#include "passes/stages/spellings.h"

namespace sinter::passes::stages {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Op;
using Kind = Term::Kind;

/// Stages are defined from the last to the first, so that each knows how it is read.
class Translator {
 public:
  Translator(const ir::Graph& graph, Use use)
      : graph_(graph), use_(use), placement_(place_stages(graph, use)), result_{Terms(use)} {}

  std::variant<Translation, Refusal> run() {
    for (const ir::Input& input : graph_.inputs) source_of(input.node);
    int count = 0;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      const bool has_words =
          node.op == Op::pack_bytes ||
          (node.op == Op::matmul &&
           ir::are_words(graph_[node.operands[0]].type.dtype, graph_[node.operands[1]].type.dtype));
      const bool is_planned =
          node.op == Op::run_in_parts || node.op == Op::scatter_runs || node.op == Op::fill_if;
      if (ir::is_opaque(node.op) || has_words || is_planned ||
          (use_ == Use::kernel && helpers_of(id) > 0))
        return Refusal{text("{} needs `{}`, which a Func cannot express", describe(node), node.op)};
      if (placement_.is_stage[id]) stage_of_[id] = (count += helpers_of(id) + 1) - 1;
    }
    program().outputs = static_cast<int>(graph_.outputs.size());
    program().stages.resize(count + graph_.outputs.size());
    result_.facts.resize(program().stages.size());
    for (const ir::Output& output : graph_.outputs) {
      const Position position = open(count++, output.name, graph_[output.node].type.shape);
      stage().values = {value(output.node, position)};
    }
    for (auto entry = stage_of_.rbegin(); entry != stage_of_.rend(); ++entry)
      define(entry->first, entry->second);
    return std::move(result_);
  }

 private:
  Terms& terms() { return result_.terms; }
  Program& program() { return result_.terms.program; }
  Stage& stage() { return program().stages[current_]; }
  StageFacts& facts() { return result_.facts[current_]; }
  IndexSpace& space() { return positions_->space; }
  const Shape& shape_of(const Node& node, int operand) const {
    return graph_[node.operands[operand]].type.shape;
  }

  bool checks_indices(const Node& node) const {
    return node.op == Op::scatter || (node.op == Op::gather && !has_clipped_indices(graph_, node));
  }
  bool has_update(const Node& node) const {
    return node.op == Op::scatter ||
           (ir::info(node.op).op_class == ir::OpClass::reduction && !is_unrolled(graph_, node));
  }
  /// The stages before a node's own: that of its checked indices, and then that with its update.
  int helpers_of(NodeId id) const {
    return static_cast<int>(checks_indices(graph_[id])) + static_cast<int>(has_update(graph_[id]));
  }

  int source_of(NodeId id) {
    const auto number = std::ranges::find(result_.sources, id) - result_.sources.begin();
    if (number == std::ssize(result_.sources)) {
      result_.sources.push_back(id);
      program().sources.push_back({graph_[id].type.dtype, terms().sizes(graph_[id].type.shape)});
    }
    return static_cast<int>(number);
  }

  /// Starts on a stage. Gives its position, followed by that among the `steps` of its update.
  Position open(int number, std::string name, const Shape& domain, const Shape& steps = {}) {
    current_ = number;
    known_.clear();
    std::vector<Dim> extents(domain.begin(), domain.end());
    extents.insert(extents.end(), steps.begin(), steps.end());
    positions_.emplace(terms(), use_, extents);
    // A scope's name is the user's text, of which Halide takes only some.
    stage().name = use_ == Use::kernel ? text("stage_{}", number) : std::move(name);
    stage().extents = terms().sizes(domain);
    stage().update.steps = terms().sizes(steps);
    facts().domain = domain;
    facts().prefers_unrolling.resize(domain.size());
    Position position(extents.size());
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (extents[axis] != 1 || axis >= domain.rank()) position[axis] = Index::of(axis);
      if (periodic_.contains({number, axis}))
        position[axis] = positions_->wrapped(position[axis], 0, extents[axis]);
    }
    return position;
  }

  std::vector<TermId> own_axes(int rank) {
    std::vector<TermId> axes;
    axes.reserve(rank);
    for (int axis = 0; axis < rank; ++axis) axes.push_back(terms().axis(axis));
    return axes;
  }

  /// What stage `number` holds at `place`, where it starts out with `like`.
  Fold::State state_at(int number, const std::vector<TermId>& place, const Fold::State& like) {
    Fold::State state;
    for (const TermId part : like) {
      state.push_back(terms().add({Kind::read, program()[part].dtype, place, number, Op::literal,
                                   static_cast<int>(state.size())}));
    }
    return state;
  }

  void define(NodeId id, int number) {
    const Node& node = graph_[id];
    const Shape& domain = placement_.domains[id];
    std::string name = *node.origin.scope != '\0' ? text("{}_", node.origin.scope) : "";
    name += *node.origin.function != '\0' ? node.origin.function : to_string(node.op);
    if (checks_indices(node)) define_indices(node, number - helpers_of(id), name + "_indices");
    if (!has_update(node)) {
      const Position position = open(number, name, domain);
      stage().values = {compute(id, space().reshape(position, domain, node.type.shape))};
      return;
    }
    const TermId result = node.op == Op::scatter
                              ? define_scatter(node, number - 1, name + "_totals")
                              : define_totals(id, number - 1, name + "_totals");
    open(number, name, domain);
    stage().values = {result};
  }

  void define_indices(const Node& node, int number, const std::string& name) {
    const int axis = node.op == Op::gather ? node.get<ir::AxisAttributes>().axis
                                           : node.get<ir::ScatterAttributes>().axis;
    TermId index = value(node.operands[1], open(number, name, shape_of(node, 1)));
    if (program()[index].dtype == u64) {  // It must not wrap into a valid negative index.
      const TermId limit = terms().literal(ir::Scalar::highest(i64).cast(u64));
      index = terms().elementwise(Op::minimum, {index, limit});
    }
    stage().values = {terms().index(Kind::checked, terms().cast(index, i64),
                                    terms().size(shape_of(node, 0)[axis]))};
  }

  Index checked_index(int number, const Position& position, const Dim& extent) {
    return positions_->computed(read(number, i32, position), extent, std::nullopt);
  }

  /// These two give the result, in terms of the stage that they define.
  TermId define_scatter(const Node& node, int number, const std::string& name) {
    const auto& how = node.get<ir::ScatterAttributes>();
    const Shape& shape = node.type.shape;
    Position position = open(number, name, shape, {shape_of(node, 1)[how.axis]});
    const Index step = position.back();
    position.pop_back();
    const DType wide = how.accumulate ? ir::compute_dtype(node.type.dtype) : node.type.dtype;
    stage().values = {terms().cast(value(node.operands[0], position), wide)};
    position[how.axis] = step;
    std::vector<TermId> place = own_axes(shape.rank());
    place[how.axis] = positions_->term_of(checked_index(number - 1, position, shape[how.axis]));
    Fold::State next{terms().cast(value(node.operands[2], position), wide)};
    if (how.accumulate) {
      const Fold fold(terms(), how.kind, wide, true);
      const TermId base = stage().values[0];
      stage().values = fold.start();
      stage().values[0] = base;
      next = fold.step(state_at(number, place, stage().values), next[0]);
    }
    stage().update.position = place;
    stage().update.values = next;
    return terms().cast(state_at(number, own_axes(shape.rank()), next)[0], node.type.dtype);
  }

  TermId define_totals(NodeId id, int number, const std::string& name) {
    const Node& node = graph_[id];
    const Shape& domain = placement_.domains[id];
    const auto* running = std::get_if<ir::CumulativeAttributes>(&node.attributes);
    const Position all =
        open(number, name, domain,
             running != nullptr ? Shape{domain[running->axis]} : steps_of(graph_, node).value());
    Position position(all.begin(), all.begin() + domain.rank());
    const Position steps(all.begin() + domain.rank(), all.end());
    const Fold fold = fold_for(node, node.op != Op::matmul);
    stage().values = fold.start();
    std::vector<TermId> place = own_axes(domain.rank());
    std::vector<TermId> earlier = place;
    TermId term = no_term;
    if (running != nullptr) {
      Index& along = position[running->axis];
      along = running->reverse ? steps[0] * -1 + (domain[running->axis] - 1) : steps[0];
      place[running->axis] = positions_->term_of(along);
      earlier[running->axis] = positions_->term_of(along + Dim(running->reverse ? 1 : -1));
      term = value(node.operands[0], position);
    } else {
      term = term_at(node, space().reshape(position, domain, node.type.shape), steps);
    }
    stage().update.position = place;
    stage().update.values =
        fold.step(state_at(number, earlier, stage().values), term, positions_->term_of(steps[0]));
    return fold.finish(state_at(number, own_axes(domain.rank()), stage().values));
  }

  Fold fold_for(const Node& node, bool is_compensated) {
    const ir::Reduction kind = node.op == Op::reduce ? node.get<ir::ReduceAttributes>().kind
                               : node.op == Op::cumulative
                                   ? node.get<ir::CumulativeAttributes>().kind
                                   : ir::Reduction::sum;
    return {terms(), kind, graph_[node.operands[0]].type.dtype, is_compensated};
  }

  /// What a reduction takes in at `steps`, for its result at `position`.
  TermId term_at(const Node& node, Position position, const Position& steps) {
    if (node.op == Op::reduce) {
      for (std::size_t i = 0; const int axis : node.get<ir::ReduceAttributes>().axes)
        position.insert(position.begin() + axis, steps[i++]);
      return value(node.operands[0], position);
    }
    if (node.op == Op::matmul) {
      Position right = position;
      position.back() = right[right.size() - 2] = steps[0];
      const DType wide = ir::compute_dtype(node.type.dtype);
      return terms().elementwise(Op::multiply,
                                 {terms().cast(value(node.operands[0], position), wide),
                                  terms().cast(value(node.operands[1], right), wide)});
    }
    const auto& window = node.get<ir::WindowAttributes>();
    Index& along = position[window.axis];
    along = along + steps[0] * -window.dilation;
    const TermId is_covered = count_steps(along, window.stride, window.windows());
    position.push_back(steps[0]);
    const TermId element = value(node.operands[0], position);
    return terms().select(is_covered, element, terms().literal(ir::Scalar::of(0, node.type.dtype)));
  }

  /// Turns a distance into a number of steps. Gives whether it is a whole one below `count`.
  TermId count_steps(Index& distance, std::int64_t step, const Dim& count) {
    const auto [number, rest] = space().divide(step < 0 ? distance * -1 : distance, std::abs(step));
    distance = positions_->assume_within(number, count);
    const TermId is_whole = positions_->within(rest, 1);
    return terms().both(is_whole, positions_->within(number, count));
  }

  TermId unrolled(const Node& node, const Position& position) {
    const Shape steps = steps_of(graph_, node).value();
    const Fold fold = fold_for(node, false);
    Fold::State state;
    for (std::int64_t i = 0; i < steps.elements().value(); ++i) {
      const TermId term = term_at(node, position, space().unflatten({{}, i}, steps));
      state = i == 0 ? fold.first(term) : fold.step(state, term, terms().number(i));
    }
    return fold.finish(state);
  }

  TermId clamped(const Index& index, const Dim& extent) {
    const TermId term = positions_->term_of(index);
    const bool stays_in_domain =
        use_ == Use::pipeline || current_ + 1 == std::ssize(program().stages);
    const bool is_safe = positions_->is_plain(index) && space().is_within(index, extent) &&
                         (stays_in_domain || index.terms.empty());
    const std::optional<Positions::Periodic> periodic = positions_->as_periodic(index);
    if (is_safe || (periodic && periodic->extent == extent)) return term;
    return terms().index(Kind::clamp, term, terms().size(extent));
  }

  TermId read(int number, DType dtype, const Position& position, const Shape* domain = nullptr) {
    if (domain == nullptr) domain = &result_.facts[number].domain;
    Term term{Kind::read, dtype, {}, number};
    StageFacts::Access access{number, {}};
    for (int axis = 0; axis < domain->rank(); ++axis) {
      Index index = position[axis];
      const Dim& extent = (*domain)[axis];
      const bool is_endless = use_ == Use::kernel && !is_short(extent);
      const std::optional<Positions::Periodic> periodic = positions_->as_periodic(index);
      if (is_endless && periodic && periodic->extent == extent) {
        periodic_.emplace(number, axis);
        index = periodic->endless;
      }
      term.operands.push_back(is_endless ? positions_->term_of(index) : clamped(index, extent));
      access.reaches.push_back(positions_->reach_of(index));
    }
    facts().reads.push_back(std::move(access));
    return terms().add(std::move(term));
  }

  TermId load(NodeId id, const Position& position) {
    const auto& [dtype, shape] = graph_[id].type;
    Term term{Kind::load, dtype, {}, source_of(id)};
    StageFacts::Access access{source_of(id), {}};
    for (int axis = 0; axis < shape.rank(); ++axis) {
      term.operands.push_back(clamped(position[axis], shape[axis]));
      const std::optional<Positions::Periodic> periodic = positions_->as_periodic(position[axis]);
      access.reaches.push_back(positions_->reach_of(periodic ? periodic->endless : position[axis]));
    }
    if (!shape.empty()) prefer_unrolling(position.back());
    facts().loads.push_back(std::move(access));
    return terms().add(std::move(term));
  }

  void prefer_unrolling(const Index& index) {
    const std::optional<Reach> reach = positions_->reach_of(index);
    if (reach && reach->axis < facts().domain.rank()) facts().prefers_unrolling[reach->axis] = true;
  }

  TermId value(NodeId id, const Position& position) {
    const Hash key = hash_of(id, position);
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    const ir::TensorType& type = graph_[id].type;
    if (placement_.is_source[id]) return known_[key] = load(id, position);
    if (!placement_.is_stage[id]) return known_[key] = compute(id, position);
    const Shape& domain = placement_.domains[id];
    return known_[key] = read(stage_of_.at(id), type.dtype,
                              space().reshape(position, type.shape, domain), &domain);
  }

  TermId compute(NodeId id, const Position& position) {
    const Node& node = graph_[id];
    facts().nodes.push_back(id);
    if (ir::is_elementwise(node.op)) {
      Term term{Kind::elementwise, node.type.dtype, {}, 0, node.op};
      for (const NodeId operand : node.operands) term.operands.push_back(value(operand, position));
      return terms().add(std::move(term));
    }
    switch (node.op) {
      case Op::literal: return terms().literal(node.get<ir::LiteralAttributes>().value);
      case Op::dimension:
        return terms().cast(terms().size(node.get<ir::DimensionAttributes>().value), i64);
      case Op::iota: return terms().cast(positions_->term_of(position[0]), i64);
      case Op::pad: return pad(node, position);
      case Op::concatenate: return concatenate(node, position);
      case Op::slice_update: return slice_update(node, position);
      case Op::gather: return gather(id, position);
      case Op::reduce:
      case Op::matmul:
      case Op::overlap_add: return unrolled(node, position);
      case Op::reshape:
      case Op::broadcast:
      case Op::permute: return value(node.operands[0], viewed(space(), graph_, node, position));
      default:
        return value(
            node.operands[0],
            positions_->assume_within(viewed(space(), graph_, node, position), shape_of(node, 0)));
    }
  }

  TermId pad(const Node& node, Position position) {
    const Shape& inner = shape_of(node, 0);
    TermId is_inside = no_term;
    for (int axis = 0; axis < inner.rank(); ++axis) {
      if (inner[axis] == node.type.shape[axis]) continue;
      position[axis] = position[axis] + -node.get<ir::PadAttributes>().before[axis];
      is_inside = terms().both(is_inside, positions_->within(position[axis], inner[axis]));
    }
    const TermId inside = value(node.operands[0], positions_->assume_within(position, inner));
    return terms().select(is_inside, inside, value(node.operands[1], {}));
  }

  TermId concatenate(const Node& node, Position position) {
    const int axis = node.get<ir::AxisAttributes>().axis;
    if (const std::optional<Dim> shift = roll_of(graph_, node)) {
      position[axis] = positions_->wrapped(position[axis], *shift, node.type.shape[axis]);
      return value(graph_[node.operands[0]].operands[0], position);
    }
    prefer_unrolling(position[axis]);
    TermId result = no_term;
    for (const NodeId part : node.operands) {
      const Shape& shape = graph_[part].type.shape;
      const TermId inside = value(part, positions_->assume_within(position, shape));
      result = result == no_term ? inside
                                 : terms().select(positions_->within(position[axis], shape[axis]),
                                                  inside, result);
      position[axis] = position[axis] + -shape[axis];
    }
    return result;
  }

  TermId slice_update(const Node& node, const Position& position) {
    const auto& region = node.get<ir::SliceAttributes>();
    Position inner = position;
    TermId is_inside = no_term;
    for (int axis = 0; axis < region.shape.rank(); ++axis) {
      inner[axis] = inner[axis] + -region.starts[axis];
      is_inside =
          terms().both(is_inside, count_steps(inner[axis], region.steps[axis], region.shape[axis]));
    }
    const TermId update = value(node.operands[1], inner);
    return terms().select(is_inside, update, value(node.operands[0], position));
  }

  TermId gather(NodeId id, Position position) {
    const Node& node = graph_[id];
    const int axis = node.get<ir::AxisAttributes>().axis;
    const Dim extent = shape_of(node, 0)[axis];
    if (checks_indices(node)) {
      position[axis] = checked_index(stage_of_.at(id) - 1, position, extent);
      return value(node.operands[0], position);
    }
    std::optional<Reach> reach;
    if (use_ == Use::kernel) {
      reach = reach_of_indices(graph_, node, position, space(),
                               [&](const Index& index) { return positions_->reach_of(index); });
    }
    // Channels then share the indices.
    if (use_ == Use::kernel) facts().prefers_unrolling.assign(facts().domain.size(), true);
    // With room for what is computed beyond the end.
    if (reach) result_.magnitudes.push_back(reach->rise * (2 * facts().domain[reach->axis] + 256));
    const TermId index = terms().cast(value(node.operands[1], position), i32);
    position[axis] = positions_->computed(index, extent, reach);
    return value(node.operands[0], position);
  }

  const ir::Graph& graph_;
  Use use_;
  Placement placement_;
  Translation result_;
  std::map<NodeId, int> stage_of_;
  /// The stages and axes that repeat beyond their ends, because a roll reads them.
  std::set<std::pair<int, int>> periodic_;

  int current_ = 0;
  std::optional<Positions> positions_;
  std::unordered_map<Hash, TermId> known_;
};

}  // namespace

std::variant<Translation, Refusal> translate(const ir::Graph& graph, Use use) {
  return Translator(graph, use).run();
}

}  // namespace sinter::passes::stages
