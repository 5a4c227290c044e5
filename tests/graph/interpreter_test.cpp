#include "graph/interpreter.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/support/test_graph.h"

namespace sinter::ir {
namespace {

using testing::HasSubstr;
using tests::error_of;
using tests::Numbers;
using tests::TestGraph;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

template <class T, class... Rest>
Scalar compute(Op op, T first, Rest... rest) {
  const std::vector operands{Scalar::of(first), Scalar::of(static_cast<T>(rest))...};
  const bool compares = info(op).op_class == OpClass::comparison;
  return evaluate_elementwise(op, compares ? boolean : dtype_of<T>(), operands);
}

template <class T>
class InterpreterSigned : public testing::Test {};
using SignedTypes = testing::Types<std::int8_t, std::int16_t, std::int32_t, std::int64_t>;
TYPED_TEST_SUITE(InterpreterSigned, SignedTypes, );

TYPED_TEST(InterpreterSigned, WrapsTruncatesAndShiftsOut) {
  using T = TypeParam;
  const T least = std::numeric_limits<T>::min();
  const int width = sizeof(T) * 8;
  const auto of = [](Op op, T first, auto... rest) {
    return compute(op, first, rest...).to_int64();
  };
  EXPECT_EQ(of(Op::add, std::numeric_limits<T>::max(), 1), least);
  EXPECT_EQ(of(Op::divide, least, -1), least);
  EXPECT_EQ(of(Op::fmod, least, -1), 0);
  EXPECT_EQ(of(Op::abs, least), least);
  EXPECT_EQ(of(Op::negate, least), least);
  EXPECT_EQ(of(Op::multiply, -3, 5), -15);
  EXPECT_EQ(of(Op::divide, -7, 2), -3);
  EXPECT_EQ(of(Op::divide, -7, -2), 3);
  EXPECT_EQ(of(Op::fmod, -7, 2), -1);
  EXPECT_EQ(of(Op::fmod, 7, -2), 1);
  EXPECT_EQ(of(Op::divide, 7, 0), 0);
  EXPECT_EQ(of(Op::fmod, 7, 0), 0);
  EXPECT_EQ(of(Op::power, -3, 3), -27);
  EXPECT_EQ(of(Op::power, 0, 0), 1);
  EXPECT_EQ(of(Op::power, 2, width), 0);
  EXPECT_EQ(of(Op::power, 2, -1), 0);
  EXPECT_EQ(of(Op::power, 1, -5), 1);
  EXPECT_EQ(of(Op::power, -1, -5), -1);
  EXPECT_EQ(of(Op::power, -1, -4), 1);
  EXPECT_EQ(of(Op::shift_left, 1, width - 1), least);
  EXPECT_EQ(of(Op::shift_left, 1, width), 0);
  EXPECT_EQ(of(Op::shift_left, 1, -1), 0);
  EXPECT_EQ(of(Op::shift_right, -7, 1), -4);
  EXPECT_EQ(of(Op::shift_right, -7, width), -1);
  EXPECT_EQ(of(Op::shift_right, 7, -1), 0);
  EXPECT_EQ(of(Op::maximum, -1, 1), 1);
}

TEST(Interpreter, KeepsUnsignedAndBooleanValuesApartFromSignedOnes) {
  const std::uint64_t top = std::numeric_limits<std::uint64_t>::max();
  EXPECT_EQ(compute(Op::divide, top, 2).bits, top / 2);
  EXPECT_EQ(compute(Op::shift_right, top, 63).bits, 1U);
  EXPECT_EQ(compute(Op::less, top - 1, top), Scalar::of(true));
  EXPECT_EQ(compute(Op::abs, top).bits, top);
  EXPECT_EQ(compute(Op::subtract, std::uint8_t{1}, 2).bits, 255U);
  EXPECT_EQ(compute(Op::bitwise_not, true), Scalar::of(false));
  EXPECT_EQ(compute(Op::maximum, false, true), Scalar::of(true));
}

TEST(Interpreter, FollowsIeee) {
  EXPECT_EQ(compute(Op::divide, -236.0, 0).to_double(), -inf);
  EXPECT_EQ(compute(Op::negate, 0.0F), Scalar::of(-0.0F));
  EXPECT_EQ(compute(Op::round, 2.5F), Scalar::of(2.0F));
  EXPECT_EQ(compute(Op::round, -0.5F), Scalar::of(-0.0F));
  EXPECT_EQ(compute(Op::maximum, 0.0, -0.0), Scalar::of(-0.0));
  EXPECT_EQ(compute(Op::tanh, 1e-8F), Scalar::of(1e-8F));
  EXPECT_EQ(compute(Op::exp, 1e10F).to_double(), inf);
  EXPECT_EQ(compute(Op::power, 0.0F, -1).to_double(), inf);
  EXPECT_EQ(compute(Op::not_equal, nan, nan), Scalar::of(true));
  EXPECT_EQ(compute(Op::less_equal, nan, 1), Scalar::of(false));
  for (const Op op : {Op::maximum, Op::minimum}) {
    EXPECT_TRUE(std::isnan(compute(op, nan, 1).to_double()));
    EXPECT_TRUE(std::isnan(compute(op, 1.0, nan).to_double()));
  }
}

TEST(Interpreter, RoundsHalfTypesAfterEachPrimitiveButNotWithinOne) {
  TestGraph g;
  const NodeId big = g.input({bf16, {1}}, {256});
  const NodeId ones = g.full({bf16, {512}}, 1);
  EXPECT_EQ(g.evaluate(g.add(Op::add, {big, g.full({bf16, {1}}, 1)})), Numbers{256});
  EXPECT_EQ(g.evaluate(g.reduce(Reduction::sum, ones, {0})), Numbers{512});
  EXPECT_EQ(g.evaluate(g.add(Op::matmul, {g.reshape(ones, {1, 512}), g.reshape(ones, {512, 1})})),
            Numbers{512});
  EXPECT_EQ(g.evaluate(g.add(Op::scatter, {big, g.full({i32, {512}}, 0), ones},
                             ScatterAttributes{0, true, false})),
            Numbers{768});
}

TEST(Interpreter, SumsPastThePrecisionOfTheDtype) {
  TestGraph g;
  EXPECT_EQ(g.evaluate(g.reduce(Reduction::sum, g.full({f32, {1 << 25}}, 1), {0})),
            Numbers{1 << 25});
}

TEST(Interpreter, Rearranges) {
  TestGraph g;
  const NodeId x = g.input({i16, {2, 3}}, {1, 2, 3, 4, 5, 6});
  const NodeId column = g.input({i16, {2, 1}}, {7, 8});
  const NodeId line = g.reshape(x, {6});
  EXPECT_EQ(g.evaluate(g.permute(x, {1, 0})), (Numbers{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(g.evaluate(g.broadcast(column, {2, 2, 2})), (Numbers{7, 7, 8, 8, 7, 7, 8, 8}));
  EXPECT_EQ(g.evaluate(g.add(Op::slice, {x}, SliceAttributes{{1, 2}, {-1, -2}, {2, 2}})),
            (Numbers{6, 4, 3, 1}));
  EXPECT_EQ(
      g.evaluate(g.add(Op::slice_update, {x, column}, SliceAttributes{{1, 1}, {-1, 1}, {2, 1}})),
      (Numbers{1, 8, 3, 4, 7, 6}));
  EXPECT_EQ(
      g.evaluate(g.add(Op::pad, {column, g.full({i16, {}}, 9)}, PadAttributes{{1, 0}, {0, 1}})),
      (Numbers{9, 9, 7, 9, 8, 9}));
  EXPECT_EQ(g.evaluate(g.add(Op::concatenate, {column, x}, AxisAttributes{1})),
            (Numbers{7, 1, 2, 3, 8, 4, 5, 6}));
  const WindowAttributes window{0, 6, 2, 2, 2};
  const NodeId windows = g.add(Op::window, {line}, window);
  EXPECT_EQ(g.evaluate(windows), (Numbers{1, 3, 3, 5}));
  EXPECT_EQ(g.evaluate(g.add(Op::overlap_add, {windows}, window)), (Numbers{1, 0, 6, 0, 5, 0}));
  EXPECT_EQ(g.evaluate(x), (Numbers{1, 2, 3, 4, 5, 6}));
}

TEST(Interpreter, Reduces) {
  using enum Reduction;
  TestGraph g;
  const NodeId x = g.input({f32, {2, 3}}, {3, -1, 3, 2, 5, -4});
  const NodeId with_nan = g.input({f32, {4}}, {1, nan, inf, nan});
  EXPECT_EQ(g.evaluate(g.reduce(sum, x, {0})), (Numbers{5, 4, -1}));
  EXPECT_EQ(g.evaluate(g.reduce(product, x, {1})), (Numbers{-9, -40}));
  EXPECT_EQ(g.evaluate(g.reduce(min, x, {0, 1})), Numbers{-4});
  EXPECT_EQ(g.evaluate(g.reduce(argmax, x, {1})), (Numbers{0, 1}));
  EXPECT_EQ(g.evaluate(g.reduce(argmin, x, {0})), (Numbers{1, 0, 1}));
  EXPECT_EQ(g.evaluate(g.reduce(argmax, with_nan, {0})), Numbers{1});
  EXPECT_TRUE(std::isnan(g.evaluate(g.reduce(max, with_nan, {0}))[0]));
  EXPECT_EQ(g.evaluate(g.reduce(sum, g.input({f32, {3, 0}}, {}), {1})), (Numbers{0, 0, 0}));
  EXPECT_EQ(g.evaluate(g.reduce(sum, g.input({i8, {2}}, {-100, -100}), {0})), Numbers{56});
  EXPECT_EQ(g.evaluate(g.add(Op::matmul, {x, g.permute(x, {1, 0})})), (Numbers{19, -11, -11, 45}));
}

TEST(Interpreter, GathersAndScattersInOrder) {
  TestGraph g;
  const NodeId x = g.input({f32, {2, 3}}, {1, 2, 3, 4, 5, 6});
  const NodeId indices = g.input({i32, {2, 2}}, {0, -3, 2, 1});
  const NodeId updates = g.input({f32, {2, 2}}, {10, 20, 30, 40});
  EXPECT_EQ(g.evaluate(g.add(Op::gather, {x, indices}, AxisAttributes{1})), (Numbers{1, 1, 6, 5}));
  EXPECT_EQ(g.evaluate(g.add(Op::scatter, {x, indices, updates}, ScatterAttributes{1, false})),
            (Numbers{20, 2, 3, 4, 40, 30}));
  EXPECT_EQ(g.evaluate(g.add(Op::scatter, {x, indices, updates}, ScatterAttributes{1, true})),
            (Numbers{31, 2, 3, 4, 45, 36}));
}

TEST(Interpreter, NamesTheNodeWithABadIndex) {
  const Origin origin{{"model.cpp", 12}, "take"};
  for (const Scalar index :
       {Scalar::of(3), Scalar::of(-4), Scalar::highest(u64), Scalar::lowest(i64)}) {
    TestGraph g;
    const NodeId x = g.input({f32, {3}}, {1, 2, 3});
    const NodeId indices = g.broadcast(g.add(Op::literal, {}, LiteralAttributes{index}), {3});
    for (const NodeId bad :
         {g.graph.add(Op::gather, {x, indices}, AxisAttributes{0}, origin),
          g.graph.add(Op::scatter, {x, indices, x}, ScatterAttributes{0, false}, origin),
          g.graph.add(Op::scatter, {x, indices, x}, ScatterAttributes{0, true}, origin)}) {
      EXPECT_THAT(error_of([&] { g.evaluate(bad); }), HasSubstr("take at model.cpp:12: index"));
    }
  }
}

TEST(Interpreter, ChecksRequirementsAndInputs) {
  const Dim n("n");
  TestGraph g;
  const NodeId head =
      g.add(Op::slice, {g.input({f32, {4}}, {10, 20, 30, 40})}, SliceAttributes{{0}, {1}, {n}});
  const NodeId total = g.reduce(Reduction::sum, head, {0});
  const auto sum_of_first = [&](int count) {
    g.bindings = {};
    g.bindings.bind(n, count);
    return g.evaluate(total)[0];
  };
  EXPECT_EQ(sum_of_first(0), 0);
  EXPECT_EQ(sum_of_first(3), 60);
  EXPECT_THAT(error_of([&] { sum_of_first(5); }), HasSubstr("n = 5"));
  g.values[0] = tests::store(f32, {1});
  EXPECT_THAT(error_of([&] { sum_of_first(1); }), HasSubstr("expected 16 bytes for input 0"));
}

}  // namespace
}  // namespace sinter::ir
