#include <sstream>

#include "tests/frontend/lazy_support.h"

namespace sinter::tests {
namespace {

using TensorHandle = ReferenceTest;

TEST_F(TensorHandle, RecordsWithoutRunning) {
  const Tensor y = sum(tensor({{1.0F, 2.0F, 3.0F}, {4.0F, 5.0F, 6.0F}}) * 2, {1});
  EXPECT_EQ(y.shape(), Shape{2});
  EXPECT_EQ(y.shape(-1), 2);
  EXPECT_EQ(y.dtype(), f32);
  EXPECT_EQ(y.device(), Device::reference());
  EXPECT_FALSE(is_evaluated(y));
  EXPECT_EQ(y.to_vector<float>(), (std::vector<float>{12, 30}));
  EXPECT_TRUE(is_evaluated(y));
}

TEST_F(TensorHandle, ConvertsWhatItReads) {
  const Tensor x = floats({-1.5, 0, 300});
  EXPECT_EQ(x.to_vector<std::int8_t>(), (std::vector<std::int8_t>{-1, 0, 127}));
  EXPECT_EQ(x.to_vector<bool>(), (std::vector<bool>{true, false, true}));
  EXPECT_EQ(floats({2.75}).item<int>(), 2);
  EXPECT_TRUE(zeros({0, 3}).to_vector<float>().empty());
}

TEST_F(TensorHandle, NamesMisuse) {
  EXPECT_TRUE(fails_with([] { Tensor().dtype(); }, {"empty handle"}));
  EXPECT_TRUE(fails_with([] { eval({Tensor()}); }, {"empty handle"}));
  EXPECT_TRUE(fails_with([] { exp(Tensor()); }, {"exp", "empty handle"}));
  EXPECT_TRUE(fails_with([] { ones({2}).item<float>(); }, {"item", "one element", "f32[2]"}));
  EXPECT_TRUE(fails_with([] { ones({2}).shape(1); }, {"axis 1", "[2]"}));
  EXPECT_TRUE(fails_with([] { sum(ones({Dim("n")})).item<float>(); }, {"symbolic"}));
}

TEST_F(TensorHandle, MovesBetweenDevicesOnlyWhenAsked) {
  const Tensor here = floats({1, 2});
  const Tensor there = (here + 1).to(Device::cpu());
  EXPECT_EQ(there.device(), Device::cpu());
  EXPECT_TRUE(fails_with([&] { here + there; }, {"add", "reference", "cpu"}));
  EXPECT_TRUE(holds(here + there.to(Device::reference()), {2}, {3, 5}));
  EXPECT_TRUE(fails_with([&] { here.to(Device::cuda(1000)); }, {"cuda"}));
}

TEST_F(TensorHandle, AnAbsentDeviceDoesNotBecomeTheDefault) {
  EXPECT_FALSE(is_available(Device::cuda(1000)));
  EXPECT_THROW(set_default_device(Device::cuda(1000)), Error);
  EXPECT_EQ(default_device(), Device::reference());
}

TEST_F(TensorHandle, RemembersScopeAndSourceLine) {
  const Tensor x = floats({1});
  const Scope outer("block3");
  const Tensor inside = [&] {
    const Scope inner("attention");
    return exp(x);
  }();
  const int line = __LINE__ - 2;
  const ir::Origin& origin = frontend::node_of(inside).origin;
  EXPECT_STREQ(origin.scope, "block3/attention");
  EXPECT_STREQ(origin.function, "exp");
  EXPECT_EQ(origin.location.line, line);
  EXPECT_STREQ(frontend::node_of(exp(x)).origin.scope, "block3");
}

TEST_F(TensorHandle, SeedRestartsTheGenerator) {
  seed(7);
  const Tensor first = random::bits({4});
  EXPECT_FALSE(is_equal(random::bits({4}), first));
  seed(8);
  EXPECT_FALSE(is_equal(random::bits({4}), first));
  seed(7);
  EXPECT_TRUE(is_equal(random::bits({4}), first));
}

// Each expected text is what NumPy 2.2 prints for the same array.
using Printing = ReferenceTest;

TEST_F(Printing, AlignsColumns) {
  EXPECT_EQ(to_string(tensor({{1, -20}, {300, 4}})), "[[  1 -20]\n [300   4]]");
  EXPECT_EQ(to_string(floats({1, 2.5, -10.125})), "[  1.      2.5   -10.125]");
  EXPECT_EQ(to_string(floats({1, 2})), "[1. 2.]");
  EXPECT_EQ(to_string(floats({0.1F, NAN, -INFINITY})), "[ 0.1  nan -inf]");
  EXPECT_EQ(to_string(tensor({1.0 / 3, 2.0})), "[0.33333333 2.        ]");
  EXPECT_EQ(to_string(floats({1e-5F, 1.5})), "[1.0e-05 1.5e+00]");
  EXPECT_EQ(to_string(tensor({true, false})), "[ True False]");
  EXPECT_EQ(to_string(tensor({~std::uint64_t{0}})), "[18446744073709551615]");
  EXPECT_EQ(to_string(reshape(arange(4), {2, 1, 2})), "[[[0 1]]\n\n [[2 3]]]");
}

TEST_F(Printing, ChoosesAndAlignsExponents) {
  EXPECT_EQ(to_string(floats({1e-4F})), "[0.0001]");
  EXPECT_EQ(to_string(tensor({9.999999999999999e-06, 1.0})), "[1.e-05 1.e+00]");
  EXPECT_EQ(to_string(tensor({1e100, 1.5})), "[1.0e+100 1.5e+000]");
}

TEST_F(Printing, ShowsScalarsAndEmptyTensors) {
  EXPECT_EQ(to_string(tensor(2.0F)), "2.0");
  EXPECT_EQ(to_string(tensor(0.1F)), "0.1");
  EXPECT_EQ(to_string(tensor(1e-7)), "1e-07");
  EXPECT_EQ(to_string(tensor(true)), "True");
  std::ostringstream stream;
  stream << tensor(-3) << zeros({2, 0});
  EXPECT_EQ(stream.str(), "-3[]");
}

TEST_F(Printing, WrapsAndSummarizes) {
  EXPECT_EQ(to_string(arange(26)),
            "[ 0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n 24 25]");
  EXPECT_EQ(to_string(arange(2000)), "[   0    1    2 ... 1997 1998 1999]");
  EXPECT_EQ(to_string(reshape(arange(2000), {1000, 2})),
            "[[   0    1]\n [   2    3]\n [   4    5]\n ...\n [1994 1995]\n [1996 1997]\n"
            " [1998 1999]]");
}

}  // namespace
}  // namespace sinter::tests
