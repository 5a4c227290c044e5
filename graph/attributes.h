#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "graph/op.h"
#include "graph/types/scalar.h"
#include "graph/types/tensor_type.h"

/// What each op needs to know beyond its operands. Axes are never negative here. Each struct lists
/// its members in `fields`, from which hashing and the file format follow.
namespace sinter::ir {

struct Graph;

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
  bool accumulate = false;  ///< Adds to the base in place of replacing it.
  bool unique = false;      ///< A promise that no element is written twice.
  static void fields(auto& self, auto&& field) {
    field("axis", self.axis);
    field("accumulate", self.accumulate);
    field("unique", self.unique);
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

/// `composite`: a named function that carries its own decomposition. The body takes the operands
/// as its inputs and has one output.
struct CompositeAttributes {
  std::string name;
  std::shared_ptr<const Graph> body;
  static void fields(auto& self, auto&& field) {
    field("name", self.name);
    field("body", self.body);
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
                 ScatterAttributes, ReduceAttributes, CompositeAttributes>;

/// Default values of the struct that `op` takes.
Attributes default_attributes(Op op);

/// Calls `field(name, member)` for each member; `attributes` may be const or not.
void for_each_field(auto& attributes, auto&& field) {
  std::visit([&](auto& held) { held.fields(held, field); }, attributes);
}

void hash_attributes(Hasher& hasher, const Attributes& attributes);

/// The value that a reduction starts from.
Scalar identity_of(Reduction kind, DType dtype);

}  // namespace sinter::ir
