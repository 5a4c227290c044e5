#include <sinter/interop.h>
#include <sinter/ops.h>

#include <algorithm>

#include "frontend/core/lazy_node.h"
#include "frontend/core/record.h"
#include "frontend/ops/support/dlpack.h"
#include "graph/support/fail.h"
#include "targets/target.h"

namespace sinter {
namespace {

/// DLPack's code for booleans is newer than some of its headers.
constexpr std::uint8_t boolean_code = 6;

class ForeignStorage final : public ir::Storage {
 public:
  ForeignStorage(Device device, const void* data, std::size_t bytes, std::function<void()> release)
      : Storage(device, const_cast<void*>(data), bytes, Access::read_only),
        release_(std::move(release)) {}

  ~ForeignStorage() override {
    if (!release_) return;
    try {
      // Kernels that read the memory may still be queued.
      if (!is_on_host()) targets::target_for(device()).synchronize_all();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failed device reads nothing more.
    }
    release_();
  }

 private:
  std::function<void()> release_;
};

DLDataType dlpack_type(DType dtype) {
  const auto bits = static_cast<std::uint8_t>(8 * size_of(dtype));
  if (dtype == boolean) return {boolean_code, bits, 1};
  if (dtype == bf16) return {kDLBfloat, bits, 1};
  if (is_complex(dtype)) return {kDLComplex, bits, 1};
  if (is_floating(dtype)) return {kDLFloat, bits, 1};
  if (isdtype(dtype, DTypeKind::signed_integer)) return {kDLInt, bits, 1};
  return {kDLUInt, bits, 1};
}

DType dtype_from(DLDataType given) {
  for (const DType dtype : ir::all_dtypes) {
    const DLDataType own = dlpack_type(dtype);
    if (own.code == given.code && own.bits == given.bits && given.lanes == 1) return dtype;
  }
  fail("from_dlpack: there is no dtype for the code {} with {} bits and {} lanes", given.code,
       given.bits, given.lanes);
}

Device device_from(DLDevice given) {
  const int type = given.device_type == kDLCUDAHost ? kDLCPU : given.device_type;
  for (const ir::DeviceTraits& traits : ir::device_traits) {
    if (type != 0 && traits.dlpack_type == type)
      return Device(traits.kind, traits.is_numbered ? given.device_id : 0);
  }
  fail("from_dlpack: the device type {} is not supported", static_cast<int>(given.device_type));
}

/// Where the elements of a tensor lie, from the one at index 0.
struct Reach {
  bool is_dense = true;
  std::int64_t first = 0;
  std::int64_t last = 0;
};

Reach reach_of(const DLTensor& given) {
  Reach reach;
  std::int64_t dense_stride = 1;
  for (int axis = given.ndim - 1; axis >= 0; --axis) {
    const std::int64_t stride = given.strides[axis];
    reach.is_dense = reach.is_dense && (given.shape[axis] == 1 || stride == dense_stride);
    dense_stride *= given.shape[axis];
    std::int64_t& end = stride < 0 ? reach.first : reach.last;
    std::int64_t span = 0;
    constexpr std::int64_t furthest = std::int64_t{1} << 56;
    if (__builtin_mul_overflow(stride, given.shape[axis] - 1, &span) ||
        __builtin_add_overflow(end, span, &end) || end > furthest || end < -furthest) {
      fail("from_dlpack: the stride {} reaches outside any memory", stride);
    }
  }
  return reach;
}

template <class Managed>
Tensor take_over(Managed* managed) {
  const DLTensor& given = managed->dl_tensor;
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr))
    fail("from_dlpack: the tensor has no shape");
  const DType dtype = dtype_from(given.dtype);
  const Shape shape = std::vector(given.shape, given.shape + given.ndim);
  if (std::any_of(given.shape, given.shape + given.ndim,
                  [](std::int64_t extent) { return extent < 0; }))
    fail("from_dlpack: expected extents of 0 or more, got {}", shape);
  const char* data = static_cast<const char*>(given.data) + given.byte_offset;
  const WrapOptions options{device_from(given.device), [managed] {
                              if (managed->deleter != nullptr) managed->deleter(managed);
                            }};
  const auto [is_dense, first, last] =
      given.strides != nullptr && shape.elements() != 0 ? reach_of(given) : Reach();
  if (is_dense) return wrap_memory(data, dtype, shape, options);

  // Built first, because the memory must stay with the caller if this throws.
  Tensor positions = full(shape, -first, i64);
  for (int axis = 0; axis < given.ndim; ++axis) {
    Shape placed = std::vector<int>(given.ndim, 1);
    placed[axis] = shape[axis];
    positions = positions + reshape(arange(shape[axis]) * given.strides[axis], placed);
  }
  const auto width = static_cast<std::int64_t>(size_of(dtype));
  return take(wrap_memory(data + first * width, dtype, {last - first + 1}, options), positions);
}

template <class Managed>
Managed* hand_over(const Tensor& x) {
  struct Exported {
    Managed managed;
    ir::StoragePtr storage;
    std::vector<std::int64_t> extents;
    std::vector<std::int64_t> strides;
  };
  auto exported = std::make_unique<Exported>();
  exported->storage = frontend::storage_of(x);
  const ir::Storage& storage = *exported->storage;
  const ir::DeviceTraits& traits = ir::traits_of(storage.device());
  if (traits.dlpack_type == 0) {
    fail("to_dlpack: the memory of {} cannot be shared; move the tensor with to()",
         storage.device());
  }
  // Waits, and reports a bad index.
  if (!storage.is_on_host()) targets::target_for(storage.device()).download(storage, {});
  for (const Dim& extent : x.shape()) exported->extents.push_back(extent.value());
  exported->strides.assign(x.rank(), 1);
  for (int axis = x.rank() - 1; axis > 0; --axis)
    exported->strides[axis - 1] = exported->strides[axis] * exported->extents[axis];
  const DLDevice device{static_cast<DLDeviceType>(traits.dlpack_type),
                        traits.is_numbered ? storage.device().index() : 0};
  Managed& managed = exported->managed;
  managed.dl_tensor = {
      storage.address(),        device, x.rank(), dlpack_type(x.dtype()), exported->extents.data(),
      exported->strides.data(), 0};
  managed.deleter = [](Managed* self) { delete static_cast<Exported*>(self->manager_ctx); };
  managed.manager_ctx = exported.release();
  return &managed;
}

}  // namespace

Tensor wrap_memory(const void* data, DType dtype, const Shape& shape, WrapOptions options) {
  if (!shape.is_constant()) fail("wrap_memory: expected a constant shape, got {}", shape);
  const Device device = options.device.value_or(Device::cpu());
  targets::Target& target = targets::target_for(device);  // Throws if it is absent.
  Tensor nothing = zeros(shape, {dtype, device});         // Throws for a bad shape.
  const std::size_t bytes = shape.elements().value() * size_of(dtype);
  if (bytes == 0) {
    if (options.release) options.release();
    return nothing;
  }
  if (ir::traits_of(device).dlpack_type == 0)
    fail("wrap_memory: {} cannot use memory that it has not allocated", device);
  if (data == nullptr) fail("wrap_memory: expected {} bytes, got a null pointer", bytes);
  // Kernels count on this much.
  const std::size_t alignment =
      std::max<std::size_t>(ir::traits_of(device).alignment, size_of(ir::part_dtype(dtype)));
  if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0) {
    Tensor copy = frontend::from_storage(
        {dtype, shape}, target.copy_of({static_cast<const std::byte*>(data), bytes}), device);
    if (options.release) options.release();
    return copy;
  }
  return frontend::from_storage(
      {dtype, shape},
      std::make_shared<ForeignStorage>(device, data, bytes, std::move(options.release)), device);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) fail("from_dlpack: expected a tensor, got a null pointer");
  return take_over(managed);
}

DLManagedTensor* to_dlpack(const Tensor& x) {
  return hand_over<DLManagedTensor>(x);
}

Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed) {
  if (managed == nullptr) fail("from_dlpack: expected a tensor, got a null pointer");
  // Another major version may lay out all else differently.
  if (managed->version.major != 1) {
    fail("from_dlpack: expected version 1 of DLPack, got {}.{}", managed->version.major,
         managed->version.minor);
  }
  return take_over(managed);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x) {
  constexpr std::uint64_t read_only = 1;
  auto* managed = hand_over<DLManagedTensorVersioned>(x);
  managed->version = {1, 0};
  managed->flags = read_only;
  return managed;
}

}  // namespace sinter
