#include "passes/simplify.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "graph/verify.h"
#include "passes/inline_composites.h"
#include "tests/support/test_graph.h"

namespace sinter::passes {
namespace {

using namespace ir;
using tests::count_ops;
using tests::TestGraph;

const tests::Numbers special{0.0, -0.0, 1.5, -std::numeric_limits<double>::infinity(), NAN, 1e-45};

/// Checks all that the header promises, and gives the result.
ir::Graph checked_simplify(const TestGraph& g) {
  ir::Graph result = simplify(g.graph);
  verify(result);
  EXPECT_EQ(g.output_bytes(result), g.output_bytes(g.graph));
  for (std::size_t i = 0; i < result.outputs.size(); ++i) {
    EXPECT_EQ(result[result.outputs[i].node].type, g.graph[g.graph.outputs[i].node].type);
  }
  for (const Node& node : result.nodes) {
    for (const NodeId operand : node.operands) EXPECT_NE(result[operand].type.shape.elements(), 0);
  }
  return result;
}

/// The ops, other than inputs, that are left of `node`.
std::string ops_for(const TestGraph& built, NodeId node) {
  // Copied only now, for the other argument may have added `node`.
  TestGraph g = built;
  g.output(node);
  std::string ops;
  for (const Node& left : checked_simplify(g).nodes) {
    if (left.op != Op::input) ops += (ops.empty() ? "" : " ") + std::string(to_string(left.op));
  }
  return ops;
}
#define EXPECT_OPS(node, expected)         \
  do {                                     \
    const NodeId root = node;              \
    EXPECT_EQ(ops_for(g, root), expected); \
  } while (false)

TEST(Simplify, KeepsTheResultOfEveryOp) {
  for (const tests::GraphCase& each : tests::graph_cases(f32)) {
    SCOPED_TRACE(each.name);
    checked_simplify(each.test);
    const ir::Graph inlined = inline_composites(each.test.graph);
    EXPECT_EQ(count_ops(inlined, Op::composite), 0);
    EXPECT_EQ(each.test.output_bytes(inlined), each.test.output_bytes(each.test.graph));
  }
}

TEST(Simplify, MergesEqualNodesAndFoldsLiterals) {
  TestGraph g;
  const TensorType type{f32, {6}};
  const NodeId x = g.input(type, special);
  g.add(Op::log, {x});
  EXPECT_OPS(g.add(Op::add, {g.add(Op::exp, {x}), g.add(Op::exp, {x})}), "exp add");
  EXPECT_OPS(g.add(Op::divide, {g.full(type, -236), g.full(type, 0)}), "literal broadcast");
  EXPECT_OPS(g.permute(g.reshape(g.full(type, 2), {2, 3}), {1, 0}), "literal broadcast");
  EXPECT_OPS(g.add(Op::concatenate, {g.full(type, 0.0), g.full(type, -0.0)}, AxisAttributes{0}),
             "literal broadcast literal broadcast concatenate");
}

TEST(Simplify, UsesOnlyExactIdentities) {
  TestGraph g;
  const NodeId x = g.input({f32, {6}}, special);
  const NodeId i = g.input({i32, {2}}, {-3, 4});
  const auto with = [&](Op op, NodeId first, double second) {
    return g.add(op, {first, g.full(g.graph[first].type, second)});
  };
  EXPECT_OPS(with(Op::multiply, x, 1), "");
  EXPECT_OPS(with(Op::divide, x, 1), "");
  EXPECT_OPS(with(Op::subtract, x, 0.0), "");
  EXPECT_OPS(with(Op::add, x, -0.0), "");
  EXPECT_OPS(with(Op::add, i, 0), "");
  EXPECT_OPS(g.add(Op::negate, {g.add(Op::negate, {x})}), "");
  EXPECT_OPS(g.add(Op::stop_gradient, {g.add(Op::cast, {x}, CastAttributes{f32})}), "");
  EXPECT_OPS(g.add(Op::select, {g.full({boolean, {6}}, 0), g.add(Op::exp, {x}), x}), "");
  EXPECT_OPS(with(Op::power, x, 2), "multiply");
  EXPECT_OPS(with(Op::divide, x, -8), "literal broadcast multiply");

  EXPECT_OPS(with(Op::divide, x, 3), "literal broadcast divide");
  EXPECT_OPS(with(Op::divide, i, 2), "literal broadcast divide");
  EXPECT_OPS(with(Op::add, x, 0.0), "literal broadcast add");
  EXPECT_OPS(with(Op::subtract, x, -0.0), "literal broadcast subtract");
  EXPECT_OPS(with(Op::multiply, x, 0), "literal broadcast multiply");
  EXPECT_OPS(g.add(Op::subtract, {g.full({f32, {6}}, 0), x}), "literal broadcast subtract");
  EXPECT_OPS(g.add(Op::cast, {g.add(Op::cast, {x}, CastAttributes{f16})}, CastAttributes{f32}),
             "cast cast");
}

TEST(Simplify, JoinsAndDropsViews) {
  TestGraph g;
  const Dim n("n");
  g.bindings.bind(n, 5);
  const NodeId x = g.random({f32, {n, 2, 3}});
  const NodeId line = g.input({f32, {6}}, special);
  const SliceAttributes reverse{{5}, {-1}, {6}};
  EXPECT_OPS(g.reshape(g.reshape(x, {6 * n}), {n, 2, 3}), "");
  EXPECT_OPS(g.permute(g.permute(x, {1, 2, 0}), {2, 0, 1}), "");
  EXPECT_OPS(g.permute(g.permute(x, {1, 2, 0}), {1, 2, 0}), "permute");
  EXPECT_OPS(g.add(Op::slice, {g.add(Op::slice, {line}, reverse)}, reverse), "");
  EXPECT_OPS(g.broadcast(g.broadcast(line, {2, 6}), {n, 2, 6}), "broadcast");
  EXPECT_OPS(g.reshape(g.broadcast(line, {n, 2, 6}), {2 * n, 6}), "broadcast");
  EXPECT_OPS(g.reshape(g.broadcast(line, {2, 6}), {3, 4}), "broadcast reshape");
  EXPECT_OPS(g.add(Op::pad, {line, g.full({f32, {}}, 1)}, PadAttributes{{0}, {0}}), "");
  EXPECT_OPS(g.add(Op::concatenate, {line}, AxisAttributes{0}), "");
  EXPECT_OPS(
      g.add(Op::slice_update, {g.add(Op::exp, {line}), line}, SliceAttributes{{0}, {1}, {6}}), "");
  EXPECT_OPS(g.reduce(Reduction::max, g.reshape(line, {6, 1}), {1}), "");
  EXPECT_OPS(g.reduce(Reduction::sum, g.reshape(line, {6, 1}), {1}), "literal broadcast add");
}

TEST(Simplify, ComputesARowStatisticOnceARow) {
  TestGraph g;
  const TensorType whole{f32, {4, 8}};
  const NodeId variance = g.broadcast(g.random({f32, {4, 1}}, 1, 2), whole.shape);
  g.output(g.add(Op::sqrt, {g.add(Op::add, {variance, g.full(whole, 1e-5)})}));
  const ir::Graph result = checked_simplify(g);
  const Node& last = result[result.outputs[0].node];
  EXPECT_EQ(last.op, Op::broadcast);
  EXPECT_EQ(result[last.operands[0]].op, Op::sqrt);
  EXPECT_EQ(result[last.operands[0]].type.shape, (Shape{4, 1}));
}

TEST(Simplify, RemovesEmptyTensors) {
  TestGraph g;
  const NodeId none = g.add(Op::exp, {g.input({f32, {2, 0}}, {})});
  const NodeId no_indices = g.input({i32, {2, 0}}, {});
  const NodeId x = g.random({f32, {2, 3}});
  EXPECT_OPS(none, "literal broadcast");
  EXPECT_OPS(g.reduce(Reduction::product, none, {1}), "literal broadcast");
  EXPECT_OPS(g.add(Op::matmul, {none, g.permute(none, {1, 0})}), "literal broadcast");
  EXPECT_OPS(g.add(Op::pad, {none, g.random({f32, {}})}, PadAttributes{{0, 1}, {0, 1}}),
             "broadcast");
  EXPECT_OPS(g.add(Op::concatenate, {none, x, none}, AxisAttributes{1}), "");
  EXPECT_OPS(g.add(Op::slice_update, {x, none}, SliceAttributes{{0, 1}, {1, 1}, {2, 0}}), "");
  EXPECT_OPS(g.add(Op::scatter, {x, no_indices, none}, ScatterAttributes{1}), "");
  TestGraph body;
  body.output(body.reduce(Reduction::sum, body.input({f32, {2, 0}}, {}), {1}));
  EXPECT_OPS(g.add(Op::composite, {none},
                   CompositeAttributes{"sum", std::make_shared<ir::Graph>(body.graph)}),
             "literal broadcast");

  const NodeId indices = g.full({i32, {2, 3}}, 0);
  for (const NodeId bad : {g.add(Op::gather, {none, indices}, AxisAttributes{1}),
                           g.add(Op::scatter, {none, indices, x}, ScatterAttributes{1})}) {
    EXPECT_THAT(tests::error_of([&] { ops_for(g, bad); }), testing::HasSubstr("out of range"));
  }
}

/// Applies a random view, or an op that the rules about views act on.
NodeId random_step(TestGraph& g, NodeId x) {
  const auto below = [&](std::int64_t limit) { return static_cast<int>(g.generator() % limit); };
  Shape shape = g.graph[x].type.shape;
  switch (below(7)) {
    case 0: {
      std::int64_t left = shape.elements().value();
      shape = {};
      while (shape.rank() < 4 && below(4) != 0) {
        shape.push_back(std::gcd<std::int64_t>(left, 1 + below(6)));
        left /= shape[shape.rank() - 1].value();
      }
      shape.insert(below(shape.rank() + 1), left);
      return g.reshape(x, shape);
    }
    case 1:
    case 2:
      if (shape.rank() < 5 && below(2) == 0) shape.insert(0, 1);
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] == 1 && shape.elements() < 200) shape[axis] = 1 + below(3);
      }
      return g.broadcast(x, shape);
    case 3: {
      std::vector<int> axes(shape.size());
      std::iota(axes.begin(), axes.end(), 0);
      std::shuffle(axes.begin(), axes.end(), g.generator);
      return g.permute(x, axes);
    }
    case 4: {
      SliceAttributes region;
      for (const Dim& extent : shape) {
        const int skipped = below(2) * below(extent.value());
        const int step = 1 + below(3) / 2;
        const bool is_reversed = below(3) == 0;
        region.starts.push_back(is_reversed ? extent - 1 - skipped : skipped);
        region.steps.push_back(is_reversed ? -step : step);
        region.shape.push_back((extent - 1 - skipped) / step + 1);
      }
      return g.add(Op::slice, {x}, region);
    }
    case 5: return g.add(Op::sin, {x});
    default: {
      Shape other = shape;
      for (int axis = 0; axis < shape.rank(); ++axis) other[axis] = below(3) == 0 ? shape[axis] : 1;
      return g.add(Op::subtract, {x, g.broadcast(g.random({f32, other}), shape)});
    }
  }
}

TEST(Simplify, KeepsTheResultOfRandomChainsOfViews) {
  for (unsigned seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(seed);
    TestGraph g;
    g.generator.seed(seed);
    NodeId x = g.random({f32, {1 + seed % 4, 1, 1 + seed / 4 % 6}});
    for (int step = 0; step < 8; ++step) x = random_step(g, x);
    g.output(x);
    checked_simplify(g);
  }
}

}  // namespace
}  // namespace sinter::passes
