#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "graph/named/parameters.h"
#include "graph/op.h"
#include "graph/types/scalar.h"
#include "graph/types/tensor_type.h"

/// What each op needs to know beyond its operands. Axes are never negative here. Each struct lists
/// its members in `fields`, from which hashing and the file format follow.
namespace sinter::ir {

struct Claim;
struct Graph;
/// A graph inside a node. Its inputs are all arguments.
using Body = std::shared_ptr<const Graph>;

/// `input`: entry `index` of the graph's inputs.
struct InputAttributes {
  int index = 0;
  TensorType type;
  static void fields(auto& self, auto&& field) {
    field("index", self.index);
    field("type", self.type);
  }
};

/// `literal`: one value, of rank 0.
struct LiteralAttributes {
  Scalar value;
  static void fields(auto& self, auto&& field) { field("value", self.value); }
};

/// `dimension`: the value of a Dim, as an i64 of rank 0.
struct DimensionAttributes {
  Dim value;
  static void fields(auto& self, auto&& field) { field("value", self.value); }
};

/// `iota`: 0, 1, ..., extent - 1, as an i64 of rank 1.
struct IotaAttributes {
  Dim extent;
  static void fields(auto& self, auto&& field) { field("extent", self.extent); }
};

/// `cast` converts as `Scalar::cast` does. `bitcast` keeps the bits, between numbers of one size.
struct CastAttributes {
  DType dtype = f32;
  static void fields(auto& self, auto&& field) { field("dtype", self.dtype); }
};

/// `reshape`, and `broadcast`, which follows NumPy: it adds leading axes and repeats extents of 1.
struct ShapeAttributes {
  Shape shape;
  static void fields(auto& self, auto&& field) { field("shape", self.shape); }
};

/// `permute`: axis i of the result is axis `axes[i]` of the operand.
struct PermuteAttributes {
  std::vector<int> axes;
  static void fields(auto& self, auto&& field) { field("axes", self.axes); }
};

/// `slice` reads, and `slice_update(base, update)` replaces, the elements at `starts + i * steps`
/// for i within `shape`. A step may be negative, but not 0. Nothing is clamped.
struct SliceAttributes {
  std::vector<Dim> starts;
  std::vector<std::int64_t> steps;
  Shape shape;
  static void fields(auto& self, auto&& field) {
    field("starts", self.starts);
    field("steps", self.steps);
    field("shape", self.shape);
  }
};

/// `window` slides over `axis`, which has `extent` elements: in the result that axis counts the
/// windows, and a new last axis runs through each, so result[.., w, .., k] is
/// operand[.., w * stride + k * dilation, ..]. `overlap_add` is its transpose: it takes such
/// windows and sums them back into `extent` elements.
struct WindowAttributes {
  int axis = 0;
  Dim extent;
  std::int64_t size = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;

  Dim windows() const { return (extent - (size - 1) * dilation - 1) / stride + 1; }
  static void fields(auto& self, auto&& field) {
    field("axis", self.axis);
    field("extent", self.extent);
    field("size", self.size);
    field("stride", self.stride);
    field("dilation", self.dilation);
  }
};

/// `pad(operand, value)` puts copies of the rank-0 `value` before and after each axis.
struct PadAttributes {
  std::vector<Dim> before;
  std::vector<Dim> after;
  static void fields(auto& self, auto&& field) {
    field("before", self.before);
    field("after", self.after);
  }
};

/// `concatenate`, and `gather(source, indices)`, which is NumPy's `take_along_axis` without
/// broadcasting: the shapes agree on every other axis. Indices are integers from -n to n - 1;
/// anything else is an error when the graph runs.
struct AxisAttributes {
  int axis = 0;
  static void fields(auto& self, auto&& field) { field("axis", self.axis); }
};

/// `scatter(base, indices, updates)` writes where `gather` reads; indices and updates have one
/// shape. Updates take effect in order along the axis.
struct ScatterAttributes {
  int axis = 0;
  bool accumulate = false;          ///< Combines with the base in place of replacing it.
  bool unique = false;              ///< A promise that no element is written twice.
  Reduction kind = Reduction::sum;  ///< How it accumulates; not an arg form.
  static void fields(auto& self, auto&& field) {
    field("axis", self.axis);
    field("accumulate", self.accumulate);
    field("unique", self.unique);
    field("kind", self.kind);
  }
};

/// `reduce` removes `axes`, which are in rising order. The arg forms take one axis and give i64;
/// the others keep the dtype. Half types accumulate in f32.
struct ReduceAttributes {
  Reduction kind = Reduction::sum;
  std::vector<int> axes;
  static void fields(auto& self, auto&& field) {
    field("kind", self.kind);
    field("axes", self.axes);
  }
};

/// `cumulative`: each element is the reduction of itself and those before it on `axis`, or with
/// `reverse` those after it. There are no arg forms. Half types accumulate in f32.
struct CumulativeAttributes {
  Reduction kind = Reduction::sum;
  int axis = 0;
  bool reverse = false;
  static void fields(auto& self, auto&& field) {
    field("kind", self.kind);
    field("axis", self.axis);
    field("reverse", self.reverse);
  }
};

/// `run_in_parts(terms, starts)` is a `cumulative` along the last axis that begins again after each
/// `part` elements, from the next of `starts`.
struct PartsAttributes {
  Reduction kind = Reduction::sum;
  Dim part = 1;
  static void fields(auto& self, auto&& field) {
    field("kind", self.kind);
    field("part", self.part);
  }
};

/// `scatter_runs(base, indices, starts, lengths, updates)` reduces each run of updates along
/// `axis`, and combines that with the base at its index. The three lists are i64 of one shape. A
/// run lies within the updates and has at most `longest`, and those that are not empty differ in
/// index.
struct RunsAttributes {
  int axis = 0;
  Reduction kind = Reduction::sum;
  Dim longest;
  static void fields(auto& self, auto&& field) {
    field("axis", self.axis);
    field("kind", self.kind);
    field("longest", self.longest);
  }
};

/// `sort` orders each row of the last axis, and is stable either way. NaN is greater than every
/// number, and the two zeros are equal.
struct SortAttributes {
  bool descending = false;
  bool positions = false;  ///< It gives where each value was, as i64.
  Dim count = -1;          ///< It gives only the first so many; -1 means all.
  static void fields(auto& self, auto&& field) {
    field("descending", self.descending);
    field("positions", self.positions);
    field("count", self.count);
  }
};

/// Of a job of `ranks` processes, which all run the op on operands of one type:
/// - `all_reduce` gives the sum of the operands. `reduce_to` gives it on `root`, and zeros
/// elsewhere.
/// - `reduce_scatter` gives rank r element r of the first axis of that sum.
/// - `all_gather` stacks the operands on a new first axis.
/// - `broadcast_from` gives the operand of `root`.
/// Sums take dtypes of 32 or 64 bits. `root` is 0 where it has no meaning.
struct CollectiveAttributes {
  int ranks = 1;
  int root = 0;
  static void fields(auto& self, auto&& field) {
    field("ranks", self.ranks);
    field("root", self.root);
  }
};

/// `composite`: a named operation. Its body is its definition, which takes the operands as its
/// inputs and has one output. Its parameters say what it means, for those who know its kind.
struct CompositeAttributes {
  std::string name;
  Body body;
  SharedParameters parameters = {};
  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("body", self.body);
    std::string kind(kind_of(*self.parameters));
    field("kind", kind);
    const auto visit = [&](auto& held) { held.fields(held, field); };
    if constexpr (std::is_const_v<std::remove_reference_t<decltype(self)>>) {
      std::visit(visit, *self.parameters);
    } else {
      Parameters own =
          kind == kind_of(*self.parameters) ? *self.parameters : default_parameters(kind);
      std::visit(visit, own);
      self.parameters = std::move(own);
    }
  }
};

/// `checkpoint` gives the outputs of `body`, which takes the operands. Reverse mode keeps only the
/// operands, and runs the body again.
struct CheckpointAttributes {
  Body body;
  /// Set on that second run: it shares no work and no kernel with the rest of the graph.
  bool isolated = false;
  static void fields(auto& self, auto&& field) {
    field("body", self.body);
    field("isolated", self.isolated);
  }
};

/// `routine`: named operations that a device takes whole. The body takes the operands, and says
/// what is computed. Only a graph that is being planned has one.
struct RoutineAttributes {
  Body body;
  /// What cuDNN is asked for; null for a kernel of our own, whose stages are the body.
  /// It follows from the body, so it is not a field.
  std::shared_ptr<const Claim> claim = nullptr;
  /// The library that takes the algorithm in the body, if that is what it holds. No field either.
  const char* library = nullptr;
  static void fields(auto& self, auto&& field) { field("body", self.body); }
};

/// `custom_vjp` gives the outputs of `body`, which takes the operands. `backward` takes the
/// operands, the results and a cotangent for each result, and gives a gradient for each of the
/// leading operands. The other operands have no derivative.
struct CustomVjpAttributes {
  Body body;
  Body backward;
  static void fields(auto& self, auto&& field) {
    field("body", self.body);
    field("backward", self.backward);
  }
};

/// `cond(predicate, ...)` runs one of two bodies on the other operands.
struct CondAttributes {
  Body then;
  Body otherwise;
  /// Where the two give a result the extents `then_sizes[i]` and `otherwise_sizes[i]`, it has
  /// `sizes[i]`, which the node defines.
  std::vector<Dim> sizes = {};
  std::vector<Dim> then_sizes = {};
  std::vector<Dim> otherwise_sizes = {};
  static void fields(auto& self, auto&& field) {
    field("then", self.then);
    field("otherwise", self.otherwise);
    field("sizes", self.sizes);
    field("then_sizes", self.then_sizes);
    field("otherwise_sizes", self.otherwise_sizes);
  }
};

/// `scan(carries.., sequences.., others..)` runs `body` for each of `length` positions on the first
/// axis of the sequences. The body takes the carries, one element of each sequence, and the others.
/// It gives the next carries, and then elements of new sequences. The results are the last carries,
/// the new sequences, and for each carry the sequence of the values that the body was given.
struct ScanAttributes {
  Body body;
  int carries = 0;
  int sequences = 0;
  Dim length;
  bool reverse = false;  ///< It starts at the last position.
  static void fields(auto& self, auto&& field) {
    field("body", self.body);
    field("carries", self.carries);
    field("sequences", self.sequences);
    field("length", self.length);
    field("reverse", self.reverse);
  }
};

/// `while_loop(carries.., others..)` replaces the carries by the outputs of `body` for as long as
/// the first, a boolean of rank 0, is true. The results are the last carries.
struct WhileAttributes {
  Body body;
  /// Where an input of the body has the extent `carried_sizes[i]`, a symbol, the operand has
  /// `first_sizes[i]`, the body's output `next_sizes[i]`, and the result `sizes[i]`, which the node
  /// defines.
  std::vector<Dim> sizes = {};
  std::vector<Dim> carried_sizes = {};
  std::vector<Dim> first_sizes = {};
  std::vector<Dim> next_sizes = {};
  static void fields(auto& self, auto&& field) {
    field("body", self.body);
    field("sizes", self.sizes);
    field("carried_sizes", self.carried_sizes);
    field("first_sizes", self.first_sizes);
    field("next_sizes", self.next_sizes);
  }
};

/// A call of code that a user wrote, in any of three forms. Binary ones are in hexadecimal.
struct UserKernelCall {
  std::string name;
  std::string halide;  ///< A serialized pipeline.
  /// Its names for the operands, and then for the sizes.
  std::vector<std::string> halide_arguments;
  std::string ptx;
  std::string spirv;
  /// Of the results.
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  std::vector<Dim> sizes;
  Dim blocks;
  int threads = 0;
  int shared_bytes = 0;
};

/// `kernel`. The call is large, so copies share it until one is changed.
class KernelAttributes {
 public:
  explicit KernelAttributes(UserKernelCall call = {})
      : call_(std::make_shared<UserKernelCall>(std::move(call))) {}

  const UserKernelCall& call() const { return *call_; }
  UserKernelCall& call() { return *(call_ = std::make_shared<UserKernelCall>(*call_)); }

  static void fields(auto& self, auto&& field) {
    auto& call = self.call();
    field("name", call.name);
    field("halide", call.halide);
    field("halide_arguments", call.halide_arguments);
    field("ptx", call.ptx);
    field("spirv", call.spirv);
    field("dtypes", call.dtypes);
    field("shapes", call.shapes);
    field("sizes", call.sizes);
    field("blocks", call.blocks);
    field("threads", call.threads);
    field("shared_bytes", call.shared_bytes);
  }

 private:
  std::shared_ptr<UserKernelCall> call_;
};

/// `result`: one of the results of a control op.
struct ResultAttributes {
  int index = 0;
  TensorType type;
  static void fields(auto& self, auto&& field) {
    field("index", self.index);
    field("type", self.type);
  }
};

/// `print` writes its operand to the log. It has no results, and runs though no output needs it.
struct PrintAttributes {
  std::string label;
  /// The operand is pairs that stand for complex numbers. Only planning sets it, so it is no field.
  bool shows_pairs = false;
  static void fields(auto& self, auto&& field) { field("label", self.label); }
};

/// `size` defines `symbol` as its operand, an i64 of rank 0. A value outside the symbol's bounds,
/// or above `most`, is an error. It has no results.
struct SizeAttributes {
  Dim symbol;
  Dim most = Dim::unbounded;
  static void fields(auto& self, auto&& field) {
    field("symbol", self.symbol);
    field("most", self.most);
  }
};

/// `require` fails a run in which two sizes differ. It has no results.
struct RequireAttributes {
  Dim left;
  Dim right;
  static void fields(auto& self, auto&& field) {
    field("left", self.left);
    field("right", self.right);
  }
};

/// Elementwise ops, and `matmul`: [batch.., m, k] by [batch.., k, n], with equal batch extents.
struct NoAttributes {
  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

using Attributes =
    std::variant<NoAttributes, InputAttributes, LiteralAttributes, DimensionAttributes,
                 IotaAttributes, CastAttributes, ShapeAttributes, PermuteAttributes,
                 SliceAttributes, WindowAttributes, PadAttributes, AxisAttributes,
                 ScatterAttributes, ReduceAttributes, CumulativeAttributes, CollectiveAttributes,
                 CompositeAttributes, CheckpointAttributes, CustomVjpAttributes, CondAttributes,
                 ScanAttributes, WhileAttributes, KernelAttributes, RoutineAttributes,
                 ResultAttributes, PrintAttributes, SizeAttributes, RequireAttributes,
                 FourierParameters, SortAttributes, PartsAttributes, RunsAttributes>;

/// Null unless these are the attributes of a named operation of that kind.
template <class Kind>
const Kind* parameters_if(const Attributes& attributes) {
  const auto* composite = std::get_if<CompositeAttributes>(&attributes);
  return composite != nullptr ? std::get_if<Kind>(&*composite->parameters) : nullptr;
}

/// Default values of the struct that `op` takes.
Attributes default_attributes(Op op);

/// Calls `field(name, member)` for each member; `attributes` may be const or not.
void for_each_field(auto& attributes, auto&& field) {
  std::visit([&](auto& held) { held.fields(held, field); }, attributes);
}

/// Each body among the attributes.
std::vector<Body> bodies_of(const Attributes& attributes);
/// Whether the op, or any in its bodies, may meet an index or a size that is out of range.
bool checks_indices(Op op, const Attributes& attributes);

/// Whether the op is a collective or a `print`, or a control op with one in its bodies. Such nodes
/// keep their order, and are never merged.
bool communicates(Op op, const Attributes& attributes);
/// Whether running the op may run a `print`.
bool prints(Op op, const Attributes& attributes);
/// Whether it runs though no output needs it: it prints, defines a size, or is a `require`.
bool has_effect(Op op, const Attributes& attributes);

void hash_attributes(Hasher& hasher, const Attributes& attributes);

/// The value that a reduction starts from.
Scalar identity_of(Reduction kind, DType dtype);

}  // namespace sinter::ir
