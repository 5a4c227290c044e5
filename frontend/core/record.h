#pragma once

#include <sinter/tensor.h>

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/graph.h"

/// What operations are written with. Nothing here promotes or broadcasts.
namespace sinter::frontend {

/// Opened first by every public operation. The outermost one on a thread names the function and
/// the source line for the nodes that are recorded while it lives.
class OpCall {
 public:
  OpCall(const char* function, SourceLocation location);
  OpCall(const char* function, const Operand& operand) : OpCall(function, operand.location()) {}
  OpCall(const OpCall&) = delete;
  OpCall& operator=(const OpCall&) = delete;
  ~OpCall();

 private:
  bool is_outermost_;
};

/// The function named by the outermost open OpCall, for error messages.
const char* current_function();

/// Records one primitive. Throws if the operands do not fit it or are on different devices; the
/// message starts with `current_function()`. The result is weak if all operands are weak and the op
/// is a composite, or elementwise but not a cast. With no placed operand, the result belongs to no
/// device either, unless the op is an update: that puts it on the default device. An
/// op that does not take complex operands is recorded over their parts, if it has a meaning there.
Tensor record(ir::Op op, std::vector<Tensor> operands, ir::Attributes attributes = {});

/// A weak tensor is a C++ number, a Dim, an arithmetic argument of a compiled function, or
/// arithmetic on such. It has rank 0 and the dtype bool, i64, u64 or f64, and belongs to no device.
bool is_weak(const Tensor& tensor);

/// A value of rank 0 that is not weak, but that belongs to no device either: it may be combined
/// with a tensor anywhere. So may casts and views of it, and of weak tensors.
Tensor literal(ir::Scalar value);
/// Converts `tensor`; a literal is converted at once. The result is weak only if `keep_weak` is
/// set.
Tensor convert(const Tensor& tensor, DType dtype, bool keep_weak = false);
/// The value of a literal, weak or not.
std::optional<ir::Scalar> literal_value(const Tensor& tensor);
/// A tensor that belongs to no device, such as an iota or a broadcast literal, tied to `device`.
Tensor place(const Tensor& tensor, Device device);

/// An evaluated tensor. `storage` must be usable by `device`.
Tensor from_storage(ir::TensorType type, ir::StoragePtr storage, Device device);
/// Evaluates `tensor`, and gives its storage on its own device.
ir::StoragePtr storage_of(const Tensor& tensor);

/// Records a composite: `body` is traced on stand-ins for `operands`. It captures no tensor, but
/// the tables that it makes become further operands.
Tensor record_composite(std::string_view name, std::vector<Tensor> operands,
                        ir::SharedParameters parameters,
                        const std::function<Tensor(const std::vector<Tensor>&)>& body);

}  // namespace sinter::frontend
