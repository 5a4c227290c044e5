#include <sinter/tensor.h>

#include "frontend/core/buffer_updates.h"
#include "frontend/core/captures.h"
#include "frontend/core/context.h"
#include "frontend/core/evaluate.h"
#include "frontend/core/record.h"
#include "frontend/core/walk.h"
#include "graph/support/fail.h"
#include "targets/target.h"

namespace sinter {
namespace {

using frontend::context;
using frontend::LazyNode;
using frontend::node_of;
using frontend::TensorAccess;

bool is_captured(std::uint32_t epoch) {
  return context.epoch != 0 && epoch != context.epoch;
}

const Tensor& used(const Tensor& handle) {
  if (context.captures != nullptr) context.captures->add(handle);
  return handle;
}
const Tensor& used(const Tensor&&) = delete;

/// A captured handle could not be given its value back, so a move leaves it as it is.
frontend::NodePtr moved_node(Tensor& handle) {
  if (is_captured(TensorAccess::epoch(handle))) return TensorAccess::node(used(handle));
  return std::move(TensorAccess::node(handle));
}

/// Such as "norm.running_mean, f32[8], from zeros at model.cpp:12".
std::string describe_handle(const Tensor& handle) {
  std::string description = frontend::NamedTree::name_of(handle);
  if (!description.empty()) description += ", ";
  if (!handle.is_defined()) return description + "an empty handle";
  const LazyNode& node = node_of(handle);
  description += to_string(node.type);
  if (node.origin.location.line > 0)
    description += ", from " + ir::describe({.op = node.op, .origin = node.origin});
  return description;
}

void check_assignable(Tensor& handle, const Tensor& value) {
  if (!is_captured(TensorAccess::epoch(handle))) return;
  frontend::BufferUpdates* updates = context.trace->buffer_updates;
  if (updates != nullptr && updates->admit(handle)) return;
  fail(
      "cannot assign to a captured tensor while tracing, because later calls would not repeat the "
      "assignment; declare it as state, or return the new value. The tensor is {}; the value is {}",
      describe_handle(handle), describe_handle(value));
}

/// True if a transform that is running would ask for a derivative through `tensor`.
bool is_being_differentiated(const Tensor& tensor) {
  const auto passes_derivative = [](const LazyNode& node) {
    return node.is_on_open_tape() && ir::is_inexact(node.type.dtype) &&
           node.op != ir::Op::stop_gradient;
  };
  if (!passes_derivative(node_of(tensor))) return false;
  const frontend::Walk walk({&tensor, 1}, passes_derivative);
  for (const frontend::Visit& visit : walk.visits()) {
    if (visit.node().is_marker) return true;
  }
  return false;
}

DType weak_dtype(DType dtype) {
  if (dtype == boolean || dtype == u64) return dtype;
  return is_floating(dtype) ? f64 : i64;
}

Tensor weak_literal(ir::Scalar value) {
  return TensorAccess::make(
      frontend::make_literal(value.cast(weak_dtype(value.dtype)), frontend::Placement::weak));
}

Tensor weak_number(DType dtype, const void* value) {
  if (!is_complex(dtype)) return weak_literal(ir::Scalar::load(dtype, value));
  const DType part = ir::part_dtype(dtype);
  return frontend::record(
      ir::Op::complex, {weak_number(part, value),
                        weak_number(part, static_cast<const std::byte*>(value) + size_of(part))});
}

Tensor weak_dimension(const Dim& value) {
  if (value.is_constant()) return weak_literal(ir::Scalar::of(value.value()));
  frontend::NodePtr node =
      frontend::make_node(ir::Op::dimension, {}, ir::DimensionAttributes{value}, {i64, {}});
  node->placement = frontend::Placement::weak;
  return TensorAccess::make(std::move(node));
}

}  // namespace

Tensor::Tensor() : epoch_(context.epoch) {}

Tensor::Tensor(const Tensor& other) : node_(used(other).node_), epoch_(context.epoch) {}

Tensor::Tensor(Tensor&& other) noexcept : node_(moved_node(other)), epoch_(context.epoch) {}

Tensor& Tensor::operator=(const Tensor& other) {
  if (this == &other) return *this;
  check_assignable(*this, other);
  TensorAccess::node(*this) = used(other).node_;
  return *this;
}

Tensor& Tensor::operator=(Tensor&& other) {
  check_assignable(*this, other);
  TensorAccess::node(*this) = moved_node(other);
  return *this;
}

bool Tensor::is_defined() const {
  return used(*this).node_ != nullptr;
}

DType Tensor::dtype() const {
  return node_of(used(*this)).type.dtype;
}

const Shape& Tensor::shape() const {
  return node_of(used(*this)).type.shape;
}

Dim Tensor::shape(int axis) const {
  const Shape& extents = shape();
  if (axis < -extents.rank() || axis >= extents.rank()) {
    fail("shape: axis {} is out of range for shape {}", axis, extents);
  }
  return extents[axis < 0 ? axis + extents.rank() : axis];
}

Device Tensor::device() const {
  return node_of(used(*this)).device;
}

Tensor Tensor::to(Device device) const {
  const frontend::OpCall call("to", SourceLocation{});
  const LazyNode& node = node_of(used(*this));
  frontend::check_in_scope(node);
  if (node.is_placed() && node.device == device) return *this;
  targets::target_for(device);  // Throws if the device is absent.
  if (!node.is_placed()) return frontend::place(*this, device);
  if (node.trace != 0 || node.is_symbolic) {
    fail("to: cannot move a traced value from {} to {}; a trace runs on one device", node.device,
         device);
  }
  if (is_being_differentiated(*this)) {
    fail(
        "to: cannot differentiate a move from {} to {}; move the argument before the transform, or "
        "use stop_gradient",
        node.device, device);
  }
  return frontend::from_storage(node.type, targets::transfer(frontend::storage_of(*this), device),
                                device);
}

std::size_t Tensor::readable_elements() const {
  frontend::check_readable(node_of(*this));
  // Evaluated first, so that a tensor too large for memory fails with our own error.
  if (node_->op != ir::Op::literal) frontend::evaluate({this, 1});
  return static_cast<std::size_t>(elements().value());
}

void Tensor::read(DType dtype, void* destination) const {
  const DType stored = node_of(*this).type.dtype;
  if (is_complex(stored) && !is_complex(dtype)) {
    fail("cannot read {} as {}; ask for std::complex, or take real, abs or view_as_real",
         node_->type, dtype);
  }
  if (rank() == 0 && !is_complex(stored)) return read_item(dtype, destination);
  const std::size_t count = readable_elements();
  const ir::StoragePtr storage = frontend::storage_of(*this);
  targets::Target& target = targets::target_for(node_->device);
  auto* values = static_cast<std::byte*>(destination);
  if (dtype == stored) return target.download(*storage, {values, count * size_of(dtype)});
  const ir::StoragePtr on_host = targets::transfer(storage, Device::cpu());
  const ir::Storage::Loan loan = on_host->peek();
  ir::convert_elements(loan.get(), stored, values, dtype, count);
}

void Tensor::read_item(DType dtype, void* destination) const {
  frontend::check_readable(node_of(*this));
  if (elements() != 1) fail("item: expected a tensor of one element, got {}", node_->type);
  if (is_complex(node_->type.dtype)) return read(dtype, destination);
  frontend::read_scalar(*this).cast(dtype).store(destination);
}

Operand::Operand(const Dim& value, SourceLocation location)
    : Tensor(weak_dimension(value)), location_(location) {}

Operand::Operand(DType dtype, const void* value, SourceLocation location)
    : Tensor(weak_number(dtype, value)), location_(location) {}

}  // namespace sinter
