#include <functional>

#include <gtest/gtest.h>
#include <sinter/error.h>

#include "graph/types/symbolic.h"

namespace sinter::ir {
namespace {

TEST(Dim, EqualExpressionsHaveOneForm) {
  const Dim n("n");
  const Dim m("m");
  EXPECT_EQ(n + n, 2 * n);
  EXPECT_EQ((n + 1) * (m - 1), m * n - n + m - 1);
  EXPECT_EQ(n - n, 0);
  EXPECT_EQ((6 * n + 7) / 3, 2 * n + 2);
  EXPECT_EQ((n * m + m) / (n + 1), m);
  EXPECT_EQ(min(n, m), min(m, n));
  EXPECT_NE(Dim("n", 1, 4), n);
}

TEST(Dim, BoundsSettleComparisons) {
  const Dim n("n", 1, 64);
  const Dim m("m", 1);
  EXPECT_EQ((n * 2 - 1).upper_bound(), 127);
  EXPECT_EQ(min(n, 100), n);
  EXPECT_TRUE(known_at_most(n, n * m));
  EXPECT_TRUE(known_at_most(min(n, m), m));
  EXPECT_FALSE(known_at_most(n, m));
  EXPECT_TRUE(n < 65);
  EXPECT_THROW(static_cast<void>(n < 5), Error);
  EXPECT_THROW(n.value(), Error);
}

TEST(Dim, WhatIsLeftOfAnExtentIsKnownNotToBeNegative) {
  const Dim n("n");
  for (const Dim& rest : {n - n / 4, n - n / 2 / 2, n - max(n / 2 - 1, 0), (n - n / 2) / 2})
    EXPECT_EQ(max(rest, 0), rest) << rest;
}

TEST(Dim, AnOrderThatIsKnownHoldsForEveryValue) {
  const Dim n("n");
  const Dim m("m", 1);
  std::vector<Dim> expressions{0, 1, n, m, n - 1, n + m};
  for (const Dim& part : std::vector(expressions.begin() + 2, expressions.end())) {
    expressions.insert(expressions.end(), {part / 2, part / 3 * 2, (part + 2) / 3, n - part / 2 / 2,
                                           max(part / 2 - 1, 1), m - min(part, 3), -part / 4});
  }
  for (const Dim& a : expressions) {
    for (const Dim& b : expressions) {
      if (!known_at_most(a, b)) continue;
      for (int i = 0; i < 14 * 8; ++i) {
        Bindings bindings;
        bindings.bind(n, i % 14);
        bindings.bind(m, i / 14 + 1);
        ASSERT_LE(bindings.evaluate(a), bindings.evaluate(b)) << a << " and " << b;
      }
    }
  }
}

TEST(Dim, EvaluatesWithinItsBoundsAndSurvivesText) {
  const Dim n("n", 0, 12);
  const Dim m("m", 0, 5);
  const std::vector<Dim> expressions{(n - 7) / 2,      n % 5 - m,         n * n - 3 * n * m,
                                     (n + 3) / m * -2, max(n - m, 2) * m, (m - n) / (m + 1)};
  for (const Dim& expression : expressions) {
    EXPECT_EQ(parse_dim(to_string(expression), {n, m}), expression) << expression;
    for (int i = 0; i < 13 * 6; ++i) {
      Bindings bindings;
      bindings.bind(n, i % 13);
      bindings.bind(m, i / 13);
      EXPECT_GE(bindings.evaluate(expression), expression.lower_bound()) << expression;
      EXPECT_LE(bindings.evaluate(expression), expression.upper_bound()) << expression;
    }
  }
  Bindings bindings;
  bindings.bind(n, 2);
  EXPECT_EQ(bindings.evaluate(expressions[0]), -3);
}

TEST(Dim, RefusesBadValues) {
  const Dim n("n", 1, 4);
  Bindings bindings;
  EXPECT_THROW(bindings.evaluate(n), Error);
  EXPECT_THROW(bindings.bind(n, 5), Error);
  bindings.bind(n, 2);
  EXPECT_THROW(bindings.bind(n, 3), Error);
  EXPECT_THROW(Dim("two words"), Error);
  EXPECT_THROW(Dim(Dim::unbounded) * 2, Error);
  EXPECT_THROW(parse_dim("n + k", {n}), Error);
}

TEST(Dim, ThatGrowsWithoutEndIsRefused) {
  const auto grow = [](int steps, const std::function<Dim(const Dim&)>& step) {
    Dim dim = Dim("n", 1) + Dim("m", 1);
    while (steps-- > 0) dim = step(dim);
  };
  const Dim k("k", 1);
  EXPECT_THROW(grow(6, [](const Dim& dim) { return dim * dim; }), Error);
  EXPECT_THROW(grow(64, [&](const Dim& dim) { return min(dim, k) + dim / k; }), Error);
  EXPECT_THROW(grow(2000, [&](const Dim& dim) { return dim / k; }), Error);
  EXPECT_NO_THROW(grow(100, [](const Dim& dim) { return (dim + 1) / 2; }));
}

}  // namespace
}  // namespace sinter::ir
