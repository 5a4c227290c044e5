#include "graph/infer_type.h"

#include <algorithm>
#include <unordered_set>

#include "graph/complex.h"
#include "graph/control.h"
#include "graph/exchange.h"
#include "graph/support/fail.h"
#include "graph/types/polynomial.h"
#include "graph/words.h"

namespace sinter::ir {
namespace {

bool has_extreme(const Dim& dim) {
  return std::ranges::any_of(terms_of(dim), [](const Monomial& term) {
    return std::ranges::any_of(term.factors, [](const Atom* factor) {
      return factor->kind == Atom::Kind::minimum || factor->kind == Atom::Kind::maximum;
    });
  });
}

class TypeRule {
 public:
  TypeRule(Op op, std::span<const TensorType* const> operands, const Attributes& attributes,
           std::vector<Requirement>* open = nullptr)
      : op_(op), operands_(operands), attributes_(attributes), open_(open) {}

  TensorType apply() const {
    check_operands();
    TensorType type = is_elementwise(op_) ? elementwise() : structured();
    if (type.shape.rank() > max_rank) {
      fail("{}: expected a rank of at most {}, got {}", op_, max_rank, type.shape.rank());
    }
    if (is_complex(type.dtype)) check_complex_result(op_, type);
    if (!is_elementwise(op_)) {
      for (const Dim& extent : type.shape) {
        require(extent, [&] { return text("expected extents of 0 or more, got {}", type.shape); });
      }
      type.bytes();  // Throws if the size overflows.
    }
    return type;
  }

 private:
  template <class T>
  const T& get() const {
    const T* held = std::get_if<T>(&attributes_);
    if (held == nullptr) fail_internal("{} was given another op's attributes", op_);
    return *held;
  }
  const TensorType& operand(std::size_t index) const { return *operands_[index]; }
  const Shape& shape() const { return operand(0).shape; }
  TensorType with_shape(Shape result) const { return {operand(0).dtype, std::move(result)}; }

  /// `slack` must not be negative: checked now if the bounds decide it, and otherwise at run time.
  void require(const Dim& slack, const auto& expectation) const {
    if (slack.upper_bound() < 0) fail("{}: {}", op_, expectation());
    if (open_ != nullptr && !known_at_most(0, slack))
      open_->push_back({slack, no_node, expectation()});
  }

  void check_operands() const {
    const int count = static_cast<int>(operands_.size());
    if (info(op_).operands >= 0 && count != info(op_).operands) {
      fail("{}: expected {} operands, got {}", op_, info(op_).operands, count);
    }
    if (count == 0) return;
    for (const TensorType* given : operands_) {
      if (is_complex(given->dtype) && !takes_complex(op_, attributes_))
        fail("{}: expected a real dtype, got {}", op_, given->dtype);
    }
    const DType dtype = operand(0).dtype;
    const auto expect = [&](bool fits, const char* kind) {
      if (!fits) fail("{}: expected {} dtype, got {}", op_, kind, dtype);
    };
    switch (info(op_).domain) {
      case Domain::any: break;
      case Domain::number: expect(dtype != boolean, "a numeric"); break;
      case Domain::floating: expect(is_floating(dtype), "a floating"); break;
      case Domain::integer: expect(is_integer(dtype), "an integer"); break;
      case Domain::bits: expect(!is_floating(dtype), "an integer or boolean"); break;
      case Domain::complex: expect(is_complex(dtype), "a complex"); break;
    }
  }

  void check_axis(int axis, const Shape& of) const {
    if (axis < 0 || axis >= of.rank())
      fail("{}: axis {} is out of range for shape {}", op_, axis, of);
  }

  void check_one_per_axis(std::size_t count, const char* what) const {
    if (count != shape().size()) {
      fail("{}: expected {} for each axis of {}, got {}", op_, what, shape(), count);
    }
  }

  void check_same_dtype(const TensorType& a, const TensorType& b) const {
    if (a.dtype != b.dtype) fail("{}: expected operands of one dtype, got {} and {}", op_, a, b);
  }

  void check_same_but_for_axis(const Shape& a, const Shape& b, int axis) const {
    check_axis(axis, a);
    bool same = a.rank() == b.rank();
    for (int i = 0; same && i < a.rank(); ++i) same = i == axis || a[i] == b[i];
    if (!same)
      fail("{}: expected shapes that differ only on axis {}, got {} and {}", op_, axis, a, b);
  }

  TensorType elementwise() const {
    const std::size_t first_value = op_ == Op::select ? 1 : 0;
    if (op_ == Op::select && operand(0).dtype != boolean) {
      fail("select: expected a boolean condition, got {}", operand(0));
    }
    for (std::size_t i = 1; i < operands_.size(); ++i) {
      check_same_dtype(operand(first_value), operand(i));
      if (operand(i).shape != shape()) {
        fail("{}: expected operands of one shape, got {} and {}", op_, shape(), operand(i).shape);
      }
    }
    DType dtype = operand(first_value).dtype;
    if ((op_ == Op::unpack_int4 || op_ == Op::unpack_int8 || op_ == Op::dot_bytes) && dtype != i32)
      fail("{}: expected i32, got {}", op_, dtype);
    if (op_ == Op::cast || op_ == Op::bitcast) {
      const DType target = get<CastAttributes>().dtype;
      if (op_ == Op::bitcast && (target == boolean || size_of(target) != size_of(dtype))) {
        fail("bitcast: expected a numeric dtype as wide as {}, got {}", dtype, target);
      }
      dtype = target;
    }
    return {info(op_).op_class == OpClass::comparison ? boolean : dtype, shape()};
  }

  TensorType structured() const {
    if (is_collective(op_)) return exchanged_type(op_, operand(0), get<CollectiveAttributes>());
    if (info(op_).op_class == OpClass::parts) return parts_type(op_, operands_);
    switch (op_) {
      case Op::input: return get<InputAttributes>().type;
      case Op::literal: return {get<LiteralAttributes>().value.dtype, {}};
      case Op::dimension: return {i64, {}};
      case Op::iota: return {i64, {get<IotaAttributes>().extent}};
      case Op::reshape: return reshape(get<ShapeAttributes>().shape);
      case Op::broadcast: return broadcast(get<ShapeAttributes>().shape);
      case Op::permute: return permute(get<PermuteAttributes>().axes);
      case Op::slice: return slice(get<SliceAttributes>());
      case Op::window: return with_shape(windowed(shape(), get<WindowAttributes>()));
      case Op::pad: return pad(get<PadAttributes>());
      case Op::concatenate: return concatenate(get<AxisAttributes>().axis);
      case Op::gather: return gather(get<AxisAttributes>().axis);
      case Op::scatter: return scatter(get<ScatterAttributes>());
      case Op::slice_update: return slice_update(get<SliceAttributes>());
      case Op::reduce: return reduce(get<ReduceAttributes>());
      case Op::overlap_add: return overlap_add(get<WindowAttributes>());
      case Op::cumulative: return cumulative(get<CumulativeAttributes>());
      case Op::fourier: return fourier(get<FourierParameters>());
      case Op::matmul: return matmul();
      case Op::run_in_parts: return run_in_parts(get<PartsAttributes>());
      case Op::scatter_runs: return scatter_runs(get<RunsAttributes>());
      case Op::fill_if: return fill_if();
      case Op::sort: return sort(get<SortAttributes>());
      case Op::pack_bytes: return pack_bytes(get<AxisAttributes>().axis);

      case Op::composite: return composite(get<CompositeAttributes>());
      case Op::result: return get<ResultAttributes>().type;
      default: return control();
    }
  }

  TensorType reshape(const Shape& target) const {
    const Dim gap = target.elements() - shape().elements();
    const auto expectation = [&] {
      return text("expected a shape with as many elements as {}, got {}", shape(), target);
    };
    // Only a division, as in [n] to [n / 2, 2], a minimum or maximum, or a size that values decide
    // leaves the match to be settled at run time.
    if (gap != 0 && !has_division(gap) && !has_extreme(gap) && !has_found_symbol(gap))
      fail("reshape: {}", expectation());
    require(gap, expectation);
    require(-gap, expectation);
    return with_shape(target);
  }

  TensorType broadcast(const Shape& target) const {
    const int added = target.rank() - shape().rank();
    bool fits = added >= 0;
    for (int i = 0; fits && i < shape().rank(); ++i)
      fits = shape()[i] == 1 || shape()[i] == target[i + added];
    if (!fits) fail("broadcast: cannot broadcast {} to {}", shape(), target);
    return with_shape(target);
  }

  TensorType permute(const std::vector<int>& axes) const {
    check_one_per_axis(axes.size(), "a position");
    Shape result;
    for (const int axis : axes) {
      check_axis(axis, shape());
      if (std::count(axes.begin(), axes.end(), axis) > 1)
        fail("permute: axis {} is repeated", axis);
      result.push_back(shape()[axis]);
    }
    return with_shape(std::move(result));
  }

  TensorType slice(const SliceAttributes& slice) const {
    check_one_per_axis(slice.starts.size(), "a start");
    check_one_per_axis(slice.steps.size(), "a step");
    check_one_per_axis(slice.shape.size(), "an extent");
    for (int i = 0; i < shape().rank(); ++i) {
      if (slice.steps[i] == 0) fail("{}: the step on axis {} is 0", op_, i);
      if (slice.shape[i] == 0) continue;
      const Dim last = slice.starts[i] + (slice.shape[i] - 1) * slice.steps[i];
      const auto expectation = [&] {
        return text("expected positions within axis {} of {}, got {} through {}", i, shape(),
                    slice.starts[i], last);
      };
      // A symbolic extent that turns out to be 0 touches nothing, wherever it starts.
      const Dim is_used = min(max(slice.shape[i], 0), 1);
      require((slice.steps[i] > 0 ? slice.starts[i] : last) * is_used, expectation);
      require((shape()[i] - 1 - (slice.steps[i] > 0 ? last : slice.starts[i])) * is_used,
              expectation);
    }
    return with_shape(slice.shape);
  }

  TensorType slice_update(const SliceAttributes& region) const {
    const TensorType expected = slice(region);
    if (operand(1) != expected)
      fail("slice_update: expected an update of {}, got {}", expected, operand(1));
    return operand(0);
  }

  Shape windowed(Shape whole, const WindowAttributes& window) const {
    check_axis(window.axis, whole);
    for (const std::int64_t parameter : {window.size, window.stride, window.dilation}) {
      if (parameter < 1 || parameter > max_window_parameter) {
        fail("{}: expected a size, stride and dilation from 1 to 2^31, got {}", op_, parameter);
      }
    }
    if (whole[window.axis] != window.extent) {
      fail("{}: expected extent {} on axis {}, got {}", op_, window.extent, window.axis, whole);
    }
    const std::int64_t span = (window.size - 1) * window.dilation + 1;
    require(window.extent - span, [&] {
      return text("expected room for a window of {} on axis {}, got {}", span, window.axis, whole);
    });
    whole[window.axis] = window.windows();
    whole.push_back(window.size);
    return whole;
  }

  TensorType overlap_add(const WindowAttributes& window) const {
    Shape whole = shape();
    if (!whole.empty()) whole.erase(whole.rank() - 1);
    check_axis(window.axis, whole);
    whole[window.axis] = window.extent;
    const Shape expected = windowed(whole, window);
    if (expected != shape()) fail("overlap_add: expected windows of {}, got {}", expected, shape());
    return with_shape(std::move(whole));
  }

  TensorType pad(const PadAttributes& pad) const {
    check_one_per_axis(pad.before.size(), "a width");
    check_one_per_axis(pad.after.size(), "a width");
    if (operand(1) != with_shape({}))
      fail("pad: expected a value of {}, got {}", with_shape({}), operand(1));
    Shape result = shape();
    for (int i = 0; i < result.rank(); ++i) {
      for (const Dim& width : {pad.before[i], pad.after[i]}) {
        require(width, [&] { return text("expected widths of 0 or more, got {}", width); });
        result[i] = result[i] + width;
      }
    }
    return with_shape(std::move(result));
  }

  TensorType concatenate(int axis) const {
    if (operands_.empty()) fail("concatenate: expected at least one tensor");
    Dim total = 0;
    for (const TensorType* part : operands_) {
      check_same_dtype(operand(0), *part);
      check_same_but_for_axis(shape(), part->shape, axis);
      total = total + part->shape[axis];
    }
    TensorType result = operand(0);
    result.shape[axis] = total;
    return result;
  }

  TensorType gather(int axis) const {
    if (!is_integer(operand(1).dtype))
      fail("{}: expected integer indices, got {}", op_, operand(1));
    check_same_but_for_axis(shape(), operand(1).shape, axis);
    return with_shape(operand(1).shape);
  }

  TensorType scatter(const ScatterAttributes& scatter) const {
    const TensorType expected = gather(scatter.axis);
    if (operand(2) != expected)
      fail("scatter: expected updates of {}, got {}", expected, operand(2));
    if (scatter.accumulate) check_combination(scatter.kind);
    return operand(0);
  }

  void check_combination(Reduction kind) const {
    if (gives_position(kind)) fail("{}: expected sum, product, max or min, got {}", op_, kind);
    if (operand(0).dtype == boolean && (kind == Reduction::sum || kind == Reduction::product)) {
      fail("{}: cannot {} booleans", op_, kind == Reduction::sum ? "add" : "multiply");
    }
  }

  TensorType cumulative(const CumulativeAttributes& how) const {
    check_axis(how.axis, shape());
    check_combination(how.kind);
    return operand(0);
  }

  TensorType run_in_parts(const PartsAttributes& how) const {
    const int axis = shape().rank() - 1;
    check_same_but_for_axis(shape(), operand(1).shape, axis);
    check_same_dtype(operand(0), operand(1));
    check_combination(how.kind);
    const auto expectation = [&] {
      return text("expected a start for each {} of {}, got {}", how.part, shape(), operand(1));
    };
    require(how.part - 1, expectation);
    require(operand(1).shape[axis] * how.part - shape()[axis], expectation);
    return operand(0);
  }

  TensorType scatter_runs(const RunsAttributes& how) const {
    const TensorType list{i64, gather(how.axis).shape};
    if (operand(1) != list || operand(2) != list || operand(3) != list)
      fail("{}: expected indices, starts and lengths of {}", op_, list);
    check_same_but_for_axis(shape(), operand(4).shape, how.axis);
    check_same_dtype(operand(0), operand(4));
    check_combination(how.kind);
    return operand(0);
  }

  TensorType fill_if() const {
    if (operand(1) != TensorType{boolean, {}} || operand(2) != with_shape({}))
      fail("{}: expected a condition and a value, got {} and {}", op_, operand(1), operand(2));
    return operand(0);
  }

  TensorType sort(const SortAttributes& how) const {
    if (shape().empty()) fail("sort: expected at least one axis, got {}", operand(0));
    TensorType result{how.positions ? i64 : operand(0).dtype, shape()};
    if (how.count == -1) return result;
    Dim& length = result.shape[result.shape.size() - 1];
    require(length - how.count,
            [&] { return text("expected a count from 0 to {}, got {}", length, how.count); });
    length = how.count;
    return result;
  }

  TensorType reduce(const ReduceAttributes& reduce) const {
    const bool is_arithmetic = reduce.kind == Reduction::sum || reduce.kind == Reduction::product;
    if (is_arithmetic && operand(0).dtype == boolean)
      fail("{}: expected a numeric dtype, got bool", reduce.kind);
    if (gives_position(reduce.kind) && reduce.axes.size() != 1) {
      fail("{}: expected one axis, got {}", reduce.kind, reduce.axes.size());
    }
    TensorType result = operand(0);
    int later = shape().rank();
    for (auto axis = reduce.axes.rbegin(); axis != reduce.axes.rend(); later = *axis++) {
      check_axis(*axis, shape());
      if (*axis >= later) fail("{}: expected distinct axes in rising order", reduce.kind);
      // Booleans have identities that mean something: these are `any` and `all`.
      if (gives_position(reduce.kind) || (!is_arithmetic && result.dtype != boolean)) {
        require(shape()[*axis] - 1, [&] {
          return text("expected at least one element for {} over axis {}, got {}", reduce.kind,
                      *axis, shape());
        });
      }
      result.shape.erase(*axis);
    }
    if (gives_position(reduce.kind)) result.dtype = i64;
    return result;
  }

  TensorType fourier(const FourierParameters& how) const {
    const auto expectation = [&] {
      return text("expected a length from 1 to 2^30, got {}", how.length);
    };
    require(how.length - 1, expectation);
    require(FourierParameters::longest - how.length, expectation);
    return how.result_type(operands_);
  }

  TensorType pack_bytes(int axis) const {
    check_axis(axis, shape());
    const std::optional<Dim> words = exact_quotient(shape()[axis], word_bytes);
    if (size_of(operand(0).dtype) != 1 || !words)
      fail("pack_bytes: expected bytes in fours along axis {}, got {}", axis, operand(0));
    TensorType result{operand(0).dtype == u8 ? u32 : i32, shape()};
    result.shape[axis] = *words;
    return result;
  }

  TensorType matmul() const {
    const bool has_words = are_words(operand(0).dtype, operand(1).dtype);
    if (!has_words) check_same_dtype(operand(0), operand(1));
    const Shape& left = shape();
    const Shape& right = operand(1).shape;
    const int rank = left.rank();
    if (rank < 2 || right.rank() != rank ||
        !std::equal(left.begin(), left.end() - 2, right.begin()) ||
        left[rank - 1] != right[rank - 2]) {
      fail("matmul: expected shapes [..., m, k] and [..., k, n], got {} and {}", left, right);
    }
    TensorType result{has_words ? i32 : operand(0).dtype, left};
    result.shape[rank - 1] = right[rank - 1];
    return result;
  }

  TensorType composite(const CompositeAttributes& composite) const {
    const Graph* body = composite.body.get();
    if (body == nullptr || body->outputs.size() != 1 || body->inputs.size() != operands_.size()) {
      fail("{}: expected a body with {} inputs and one output", composite.name, operands_.size());
    }
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const TensorType& expected = (*body)[body->inputs[i].node].type;
      if (operand(i) != expected) {
        fail("{}: expected {} as operand {}, got {}", composite.name, expected, i, operand(i));
      }
    }
    require_for_bodies();
    const TensorType& type = (*body)[body->outputs[0].node].type;
    std::visit(
        [&](const auto& parameters) {
          if constexpr (requires { parameters.result_type(operands_); }) {
            if (parameters.result_type(operands_) != type)
              fail("{}: its body gives {}, which its attributes do not", composite.name, type);
          }
          if constexpr (requires { parameters.slacks(operands_); }) {
            for (const Dim& slack : parameters.slacks(operands_))
              require(slack, [&] { return text("expected {} to be 0 or more", slack); });
          }
        },
        *composite.parameters);
    return type;
  }

  TensorType control() const {
    if (attributes_.index() != default_attributes(op_).index()) {
      fail_internal("{} was given another op's attributes", op_);
    }
    check_control(op_, operands_, attributes_);
    if (const auto* scan = std::get_if<ScanAttributes>(&attributes_)) {
      require(scan->length,
              [&] { return text("expected a length of 0 or more, got {}", scan->length); });
    }
    if (const auto* kernel = std::get_if<KernelAttributes>(&attributes_)) {
      if (std::ranges::any_of(kernel->call().dtypes, is_complex))
        fail("kernel: expected real results; give pairs, and take view_as_complex of them");
      for (const Shape& result : kernel->call().shapes) {
        for (const Dim& extent : result)
          require(extent, [&] { return text("expected extents of 0 or more, got {}", result); });
      }
    }
    if (const auto* size = std::get_if<SizeAttributes>(&attributes_);
        size != nullptr && size->most != Dim::unbounded) {
      require(size->most - size->symbol,
              [&] { return text("expected {} to be at most {}", size->symbol, size->most); });
    }
    if (const auto* both = std::get_if<RequireAttributes>(&attributes_)) {
      const auto expectation = [&] {
        return text("expected {} to be {}", both->left, both->right);
      };
      require(both->left - both->right, expectation);
      require(both->right - both->left, expectation);
    }
    require_for_bodies();
    return control_type();
  }

  void require_for_bodies() const {
    if (open_ == nullptr) return;
    for (const Body& body : bodies_of(attributes_)) {
      for (Requirement& inner : requirements_of(*body)) {
        if (is_checked_outside(op_, inner)) open_->push_back(std::move(inner));
      }
    }
  }

  Op op_;
  std::span<const TensorType* const> operands_;
  const Attributes& attributes_;
  std::vector<Requirement>* open_;
};

}  // namespace

TensorType infer_type(Op op, std::span<const TensorType* const> operands,
                      const Attributes& attributes) {
  return TypeRule(op, operands, attributes).apply();
}

std::vector<Requirement> requirements_of(const Graph& graph) {
  std::vector<Requirement> requirements;
  std::unordered_set<Hash> seen;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (is_elementwise(node.op)) continue;
    std::vector<const TensorType*> types;
    types.reserve(node.operands.size());
    for (const NodeId operand : node.operands) types.push_back(&graph[operand].type);
    std::vector<Requirement> open;
    TypeRule(node.op, types, node.attributes, &open).apply();
    for (Requirement& requirement : open) {
      requirement.node = id;
      if (seen.insert(hash_of(requirement.slack)).second)
        requirements.push_back(std::move(requirement));
    }
  }
  return requirements;
}

bool is_checked_outside(Op op, const Requirement& requirement) {
  const bool is_loop = op == Op::scan || op == Op::while_loop;
  return op != Op::cond && !(is_loop && has_found_symbol(requirement.slack));
}

void check_requirements(std::span<const Requirement> requirements, const Graph& graph,
                        const Bindings& bindings) {
  for (const Requirement& requirement : requirements) {
    if (has_found_symbol(requirement.slack)) continue;
    if (bindings.evaluate(requirement.slack) < 0) {
      fail("{}: {}, where {}", describe(graph[requirement.node]), requirement.expectation,
           bindings.describe());
    }
  }
}

}  // namespace sinter::ir
