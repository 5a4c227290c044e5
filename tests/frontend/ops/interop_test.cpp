#include <sinter/interop.h>

#include <cstring>

#include "frontend/core/lazy_node.h"
#include "frontend/ops/support/dlpack.h"
#include "tests/support/compare.h"

namespace sinter::tests {
namespace {

class Interop : public DeviceTest {};
INSTANTIATE_TEST_SUITE_P(Devices, Interop,
                         ::testing::Values(Device::reference(), Device::cpu(), Device::cuda()),
                         [](const auto& test) { return device_name(test.param); });

TEST_P(Interop, DlpackSharesMemoryBothWaysAndNeverWritesIt) {
  for (const DType dtype : {f32, bf16, f16, i8, u64, boolean}) {
    const Tensor x = tensor({{0, 1, 1}, {1, 0, 1}}, dtype);
    DLManagedTensor* exported = to_dlpack(x);
    EXPECT_EQ(exported->dl_tensor.strides[0], 3);
    const void* address = exported->dl_tensor.data;
    Tensor imported = from_dlpack(exported);
    DLManagedTensor* again = to_dlpack(imported);
    EXPECT_EQ(again->dl_tensor.data, address);
    again->deleter(again);
    EXPECT_EQ(imported.dtype(), dtype);
    imported.set(0, 0);
    EXPECT_TRUE(holds(imported, {2, 3}, {0, 0, 0, 1, 0, 1}));
    EXPECT_TRUE(holds(x, {2, 3}, {0, 1, 1, 1, 0, 1}));
  }
}

TEST_P(Interop, ComplexNumbersGoAsOneElementEach) {
  for (const DType dtype : {c64, c128}) {
    const Tensor z = astype(complex(tensor({1, 2, 3}), 4), dtype);
    DLManagedTensor* exported = to_dlpack(z);
    EXPECT_EQ(exported->dl_tensor.dtype.code, kDLComplex);
    EXPECT_EQ(exported->dl_tensor.dtype.bits, 8 * size_of(dtype));
    exported->dl_tensor.shape[0] = exported->dl_tensor.strides[0] = 2;
    EXPECT_TRUE(is_equal(from_dlpack(exported), z[Slice{.step = 2}]));
  }
}

TEST_P(Interop, AnyStridesAreFollowed) {
  DLManagedTensor* exported = to_dlpack(tensor({{0, 1, 2}, {3, 4, 5}}, f32));
  exported->dl_tensor.strides[0] = -1;
  exported->dl_tensor.strides[1] = 2;
  exported->dl_tensor.byte_offset = sizeof(float);
  EXPECT_TRUE(holds(from_dlpack(exported), {2, 3}, {1, 3, 5, 0, 2, 4}));
}

TEST_P(Interop, AnyAlignmentIsTaken) {
  const std::array<float, 8> values{1, 2, 3, 4, 5, 6, 7, 8};
  for (const int offset : {1, 4, 8, 16}) {
    std::vector<std::uint8_t> bytes(offset + sizeof values);
    std::memcpy(&bytes[offset], values.data(), sizeof values);
    DLManagedTensor* exported = to_dlpack(tensor(bytes, {std::ssize(bytes)}));
    exported->dl_tensor.dtype = {kDLFloat, 32, 1};
    exported->dl_tensor.shape[0] = values.size();
    exported->dl_tensor.byte_offset = offset;
    EXPECT_TRUE(holds(from_dlpack(exported) * 2, {8}, {2, 4, 6, 8, 10, 12, 14, 16})) << offset;
  }
}

TEST_P(Interop, TheVersionedStructIsReadOnlyAndChecked) {
  DLManagedTensorVersioned* exported = to_dlpack_versioned(tensor({{0, 1, 2}, {3, 4, 5}}, f32));
  EXPECT_EQ(exported->version.major, 1);
  EXPECT_EQ(exported->flags, 1);
  exported->version = {2, 0};
  EXPECT_TRUE(fails_with([&] { from_dlpack_versioned(exported); }, {"version 1", "2.0"}));
  exported->version = {1, 9};
  exported->dl_tensor.strides[1] = INT64_MAX;
  EXPECT_TRUE(fails_with([&] { from_dlpack_versioned(exported); }, {"outside any memory"}));
  exported->dl_tensor.strides[1] = 1;
  const Tensor imported = from_dlpack_versioned(exported);
  EXPECT_TRUE(frontend::node_of(imported).is_evaluated());
  EXPECT_TRUE(holds(imported, {2, 3}, {0, 1, 2, 3, 4, 5}));
}

TEST(WrappedMemory, IsReleasedOnceAndOnlyAfterItsLastUse) {
  std::array<float, 3> values{1, 2, 3};
  int releases = 0;
  const WrapOptions options{.release = [&] { ++releases; }};
  {
    const Tensor doubled = wrap_memory(values.data(), f32, {3}, options) * 2;
    EXPECT_EQ(releases, 0);
    EXPECT_TRUE(holds(doubled, {3}, {2, 4, 6}));
  }
  EXPECT_EQ(releases, 1);
  EXPECT_TRUE(fails_with([&] { wrap_memory(nullptr, f32, {3}, options); }, {"null"}));
  EXPECT_EQ(releases, 1);
  const Tensor copy = wrap_memory(reinterpret_cast<char*>(values.data()) + 1, f32, {1}, options);
  EXPECT_EQ(releases, 2);
}

}  // namespace
}  // namespace sinter::tests
