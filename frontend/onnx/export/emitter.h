#pragma once

#include <deque>
#include <functional>
#include <map>
#include <unordered_map>

#include "frontend/onnx/export/messages.h"
#include "graph/types/polynomial.h"
#include "graph/types/scalar.h"

namespace sinter::onnx::exporting {

class Emitter;
struct Wire;
using Wires = std::vector<Wire>;

/// A value in the ONNX graph. Its operators add nodes, which broadcast and mean what ONNX's do.
struct Wire {
  Emitter* out = nullptr;
  std::string name = {};  ///< Empty for an omitted input.
  DType dtype = f32;

  /// The result of the operator `type` on this and `others`, which has this dtype.
  Wire apply(const std::string& type, Wires others = {}, const Settings& settings = {}) const;
  /// The same for a result of another dtype.
  Wire apply(DType result, const std::string& type, Wires others = {},
             const Settings& settings = {}) const;
  Wire as(DType other) const;
  Wire reshaped(const Shape& shape) const;
  Wire expanded(const Shape& shape) const;
  Wire permuted(const Integers& axes) const { return apply("Transpose", {}, {{"perm", axes}}); }
  /// `count` elements from `start` on.
  Wire sliced(int axis, const Dim& start, const Dim& count, std::int64_t step = 1) const;
  Wire flipped(int axis) const;
  Wire is_nan() const { return apply(boolean, "IsNaN"); }

  /// `other`, or a constant of this dtype.
  static Wire like(const Wire& other) { return other; }
  Wire like(ir::Scalar value) const;
  Wire like(Arithmetic auto value) const { return like(ir::Scalar::of(value, dtype)); }

  Wire operator-() const { return apply("Neg"); }
  Wire operator~() const { return apply(dtype == boolean ? "Not" : "BitwiseNot"); }
  Wire operator+(const auto& b) const { return apply("Add", {like(b)}); }
  Wire operator-(const auto& b) const { return apply("Sub", {like(b)}); }
  Wire operator*(const auto& b) const { return apply("Mul", {like(b)}); }
  Wire operator/(const auto& b) const { return apply("Div", {like(b)}); }
  Wire operator&(const auto& b) const { return bitwise("And", like(b)); }
  Wire operator|(const auto& b) const { return bitwise("Or", like(b)); }
  Wire operator^(const auto& b) const { return bitwise("Xor", like(b)); }
  Wire operator<(const auto& b) const { return apply(boolean, "Less", {like(b)}); }
  Wire operator<=(const auto& b) const { return apply(boolean, "LessOrEqual", {like(b)}); }
  Wire operator>=(const auto& b) const { return apply(boolean, "GreaterOrEqual", {like(b)}); }
  Wire equals(const auto& b) const { return apply(boolean, "Equal", {like(b)}); }
  /// This, with `other` where `condition` holds.
  Wire unless(const Wire& condition, const auto& other) const {
    return condition.apply(dtype, "Where", {like(other), *this});
  }

 private:
  Wire bitwise(const std::string& type, const Wire& other) const {
    return apply(dtype == boolean ? type : "Bitwise" + type, {other});
  }
};

/// Collects the nodes of a model. A node that was added before is not added again.
class Emitter {
 public:
  Emitter() : frames_(1) {}
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  /// `wanted`, or if that is empty or taken, something like it.
  std::string fresh_name(const std::string& wanted);
  /// The nodes that follow are named after it.
  void set_scope(std::string scope) { scope_ = std::move(scope); }
  void need_opset(std::int64_t opset) { opset_ = std::max(opset_, opset); }

  Wires add(const std::string& type, const Wires& inputs, const Settings& settings,
            const std::vector<DType>& results);
  /// Gives `wire` a name from `fresh_name`.
  void copy(const Wire& wire, const std::string& name);

  Wire initializer(const Initializer& tensor);
  Wire constant(ir::Scalar value);
  Wire integers(const Integers& values) {
    return small_constant({i64, {values.size()}}, values.data());
  }
  Wire floats(const std::vector<float>& values) {
    return small_constant({f32, {values.size()}}, values.data());
  }

  /// A vector of i64.
  Wire sizes(const Shape& dims);
  /// An i64 of rank 0.
  Wire size(const Dim& dim);
  Wire iota(const Dim& extent);
  bool knows(const Dim& symbol) const;
  /// Unless it has one, gives `symbol` that value, a vector of one i64, in the present graph.
  void define(const Dim& symbol, const Wire& value);

  /// `body` adds its nodes, and gives its outputs, whose dtypes go to `results`.
  EncodedGraph subgraph(std::vector<Port> inputs, const std::function<Wires(const Wires&)>& body,
                        std::vector<DType>& results);
  /// Runs `body` at most `count` times, and while `condition` holds; either may be omitted. It
  /// takes the step's number and the carries, and gives the next condition, the next carries, and
  /// elements to stack. The results are the last carries and the stacks.
  Wires loop(const Wire& count, const Wire& condition, const Wires& carries,
             const std::function<Wires(const Wire&, const Wires&)>& body);

  void write(const std::filesystem::path& path, const std::vector<Port>& inputs,
             const std::vector<Port>& outputs, bool is_external) const;

 private:
  /// A graph that is being written. It sees what those before it have.
  struct Frame {
    std::vector<Call> calls;
    /// The names of the results of each call, by all else that it has.
    std::unordered_map<std::string, std::vector<std::string>> results;
    std::map<Hash, Wire> symbols;
  };

  Wire small_constant(const ir::TensorType& type, const void* elements);
  std::string node_name(const std::string& type);
  Wire value_of(const Dim& dim);
  Wire value_of(const ir::Atom& atom);

  std::deque<Frame> frames_;
  std::vector<Initializer> initializers_;
  std::unordered_map<std::string, Wire> constants_;
  /// With how many others were derived from each.
  std::unordered_map<std::string, std::int64_t> names_{{"", 0}};
  std::string scope_;
  /// The first that has attention and RMS norms.
  std::int64_t opset_ = 23;
};

}  // namespace sinter::onnx::exporting
