#include <dlfcn.h>
#include <sinter/sinter.h>

#include <set>
#include <thread>

#include "tests/support/compare.h"
#include "tests/targets/target_helpers.h"

namespace sinter::tests {
namespace {

class Streams : public DeviceTest {
 protected:
  /// Adds 1 to a matrix of equal elements. On a GPU that takes long enough for a race to show.
  static Tensor slowly_incremented(Tensor x) {
    const Dim side = x.shape(0);
    const Tensor mean = ones({side, side}) / side;
    for (int i = 0; i < 4; ++i) x = matmul(x, mean);
    return x + 1;
  }
  static Tensor filled(float value) {
    const int side = device().kind() == Device::Kind::cuda ? 2048 : 16;
    return tensor(std::vector(std::size_t{1} * side * side, value), {side, side});
  }
  static bool is_all(const Tensor& x, float value) { return all(x == value).item<bool>(); }
};
SINTER_ON_COMPILING_DEVICES(Streams);

TEST_P(Streams, ATensorPassesFromOneToAnother) {
  const std::array streams{Stream(device()), Stream(device())};
  Tensor x = filled(0);
  for (int i = 0; i < 20; ++i) {
    const StreamScope scope(streams[i % 2]);
    x = slowly_incremented(x);
    async_eval({x});
  }
  EXPECT_TRUE(is_all(x, 20));
}

TEST_P(Streams, MemoryIsNotReusedWhileAnotherReadsIt) {
  const Stream other(device());
  std::vector<Tensor> results;
  for (int i = 0; i < 10; ++i) {
    const Tensor source = filled(static_cast<float>(i)) + 0.5F;
    async_eval({source});
    const StreamScope scope(other);
    async_eval({results.emplace_back(slowly_incremented(source) + source)});
  }
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(is_all(results[i], static_cast<float>(2 * i + 2))) << i;
}

TEST_P(Streams, StateIsNotUpdatedWhileAnotherReadsIt) {
  const Stream other(device());
  Tensor state = filled(0);
  const auto step = compile([&] { return sum(state += 1); }, State{state});
  const auto read = compile([](const Tensor& x) { return slowly_incremented(x) + x; });
  std::vector<Tensor> results;
  for (int i = 0; i < 10; ++i) {
    step();
    const StreamScope scope(other);
    results.push_back(read(state));
  }
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(is_all(results[i], static_cast<float>(2 * i + 3))) << i;
}

TEST_P(Streams, AThreadMayEndBeforeItsWorkDoes) {
  Tensor x = filled(0);
  const auto increment = compile(slowly_incremented);
  for (int i = 0; i < 10; ++i) std::jthread([&] { x = increment(x); }).join();
  EXPECT_TRUE(is_all(x, 10));
}

TEST_P(Streams, OnlyCudaHasHandles) {
  if (device().kind() != Device::Kind::cuda) {
    EXPECT_TRUE(fails_with([] { Stream(device()).cuda_handle(); }, {"a CUDA device"}));
    EXPECT_TRUE(fails_with([] { Stream::from_cuda(nullptr, device()); }, {"a CUDA device"}));
    return;
  }
  std::set handles{Stream::current(device()).cuda_handle()};
  std::jthread([&] { handles.insert(Stream::current(device()).cuda_handle()); }).join();
  EXPECT_EQ(handles.size(), 2U);
  const Stream own(device());
  {
    const StreamScope scope(own);
    EXPECT_EQ(Stream::current(device()).cuda_handle(), own.cuda_handle());
  }
  EXPECT_TRUE(handles.contains(Stream::current(device()).cuda_handle()));
}

template <class... Arguments>
int call_driver(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(
      arguments...);
}

TEST_P(Streams, AnotherContextIsRefusedOnceTheGpuIsInUse) {
  if (device().kind() != Device::Kind::cuda) GTEST_SKIP() << "needs CUDA";
  void* context = nullptr;
  ASSERT_EQ(call_driver("cuCtxCreate_v2", &context, 0, 0), 0);
  void* foreign = nullptr;
  ASSERT_EQ(call_driver("cuStreamCreate", &foreign, 1), 0);
  EXPECT_TRUE(fails_with([&] { use_cuda_context(context); }, {"cuda:0 is in use already"}));
  EXPECT_TRUE(fails_with([&] { Stream::from_cuda(foreign); }, {"not of the context"}));
  ASSERT_EQ(call_driver("cuCtxDestroy_v2", context), 0);
}

TEST(CallersContext, TakesThePlaceOfThePrimaryOne) {
  if (!is_available(Device::cuda())) GTEST_SKIP() << "needs an NVIDIA GPU";
  if (!targets::is_child_process()) {
    const targets::Exit exit = targets::run_in_child_process();
    EXPECT_EQ(exit.status, 0) << exit.output;
    return;
  }
  void* context = nullptr;
  void* own = nullptr;
  ASSERT_EQ(call_driver("cuCtxCreate_v2", &context, 0, 0), 0);
  ASSERT_EQ(call_driver("cuStreamCreate", &own, 1), 0);
  use_cuda_context(context);
  const DefaultDevice gpu(Device::cuda());
  Tensor product;
  {
    const StreamScope scope(Stream::from_cuda(own));
    EXPECT_EQ(Stream::current(Device::cuda()).cuda_handle(), own);
    product = matmul(ones({4096, 4096}), ones({4096, 4096}));
    async_eval({product});
  }
  ASSERT_EQ(call_driver("cuStreamDestroy_v2", own), 0);
  EXPECT_EQ(min(product).item<float>(), 4096);
  unsigned flags = 0;
  int is_active = 1;
  ASSERT_EQ(call_driver("cuDevicePrimaryCtxGetState", 0, &flags, &is_active), 0);
  EXPECT_EQ(is_active, 0);
}

}  // namespace
}  // namespace sinter::tests
