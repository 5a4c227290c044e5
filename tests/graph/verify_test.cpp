#include "graph/verify.h"

#include <gmock/gmock.h>

#include "tests/support/test_graph.h"

namespace sinter::ir {
namespace {

using testing::HasSubstr;
using tests::error_of;

/// Nodes 0 to 2 are the inputs x, w and total; node 3 is x * w; node 4 replaces total.
Graph accumulator() {
  Graph graph;
  const TensorType type{f32, {2}};
  const NodeId x = graph.add_input("x", InputKind::argument, type);
  const NodeId w = graph.add_input("w", InputKind::parameter, type, tests::store(f32, {1, 2}));
  const NodeId total = graph.add_input("total", InputKind::state, type, tests::store(f32, {0, 0}));
  graph.add_output("total", graph.add(Op::add, {total, graph.add(Op::multiply, {x, w})}), 2);
  return graph;
}

/// Each level calls the one below it `calls` times.
Graph nested(int levels, int calls) {
  Graph graph;
  graph.add_output("y", graph.add_input("x", InputKind::argument, {}));
  for (int level = 0; level < levels; ++level) {
    const CompositeAttributes call{"inner", std::make_shared<Graph>(std::move(graph))};
    graph = {};
    NodeId value = graph.add_input("x", InputKind::argument, {});
    for (int i = 0; i < calls; ++i) value = graph.add(Op::composite, {value}, call);
    graph.add_output("y", value);
  }
  return graph;
}

TEST(Verify, AcceptsEveryOp) {
  EXPECT_NO_THROW(verify(accumulator()));
  std::vector<bool> is_used(op_table.size(), false);
  for (const tests::GraphCase& each : tests::graph_cases(f32)) {
    EXPECT_NO_THROW(verify(each.test.graph)) << each.name;
    for (const Node& node : each.test.graph.nodes) is_used[static_cast<int>(node.op)] = true;
  }
  for (const OpInfo& row : op_table) {
    // The cases are interpreted by themselves, which these cannot be.
    if (row.op == Op::kernel || row.op == Op::routine || row.op == Op::print ||
        is_collective(row.op))
      continue;
    // Only plans have these, and they have no derivatives.
    if (row.op == Op::run_in_parts || row.op == Op::scatter_runs || row.op == Op::fill_if) continue;
    EXPECT_TRUE(is_used[static_cast<int>(row.op)]) << "graph_cases lacks " << row.name;
  }
}

TEST(Verify, NamesEachFault) {
  const auto expect = [](const char* message, const std::function<void(Graph&)>& damage) {
    Graph graph = accumulator();
    damage(graph);
    EXPECT_THAT(error_of([&] { verify(graph); }), HasSubstr(message));
  };
  expect("node 3 (multiply): operand 4 is not", [](Graph& g) { g.nodes[3].operands[0] = 4; });
  expect("expected 2 operands", [](Graph& g) { g.nodes[3].operands.pop_back(); });
  expect("expected the type f32[2], got f64[2]", [](Graph& g) { g.nodes[3].type.dtype = f64; });
  expect("attributes of multiply", [](Graph& g) { g.nodes[3].attributes = AxisAttributes{}; });
  expect("missing from the table", [](Graph& g) { g.inputs[0].node = 1; });
  expect("to be an input node", [](Graph& g) { g.inputs.push_back({"extra", {}, 3, {}}); });
  expect("scalar of rank 0", [](Graph& g) { g.inputs[0].kind = InputKind::scalar; });
  expect("(\"w\"): expected a stored value", [](Graph& g) { g.inputs[1].value = nullptr; });
  expect("expected 8 bytes", [](Graph& g) { g.inputs[1].value = tests::store(f32, {1}); });
  expect("there is no node 9", [](Graph& g) { g.add_output("far", 9); });
  expect("which is not state", [](Graph& g) { g.outputs[0].replaces = 1; });
  expect("replace this state, got 0", [](Graph& g) { g.outputs[0].replaces.reset(); });
  expect("replace this state, got 2", [](Graph& g) { g.add_output("again", 3, 2); });
  expect("like the state that it replaces",
         [](Graph& g) { g.outputs[0].node = g.add(Op::cast, {4}, CastAttributes{f16}); });
  expect("no value of bool",
         [](Graph& g) { g.add(Op::literal, {}, LiteralAttributes{{boolean, 2}}); });
  expect("n has two sets of bounds, 1..4 and 0..", [](Graph& g) {
    g.add(Op::iota, {}, IotaAttributes{Dim("n", 1, 4)});
    g.add(Op::iota, {}, IotaAttributes{Dim("n")});
  });
  expect("node 5 (composite): node 1 (negate)", [](Graph& g) {
    Graph body;
    body.add_output("y",
                    body.add(Op::negate, {body.add_input("x", InputKind::argument, g[0].type)}));
    body.nodes[1].operands[0] = 1;
    g.add(Op::composite, {0}, CompositeAttributes{"bad", std::make_shared<Graph>(body)});
  });
}

TEST(Verify, LimitsComposites) {
  EXPECT_NO_THROW(verify(nested(max_composite_nesting, 1)));
  EXPECT_THAT(error_of([] { verify(nested(max_composite_nesting + 1, 1)); }), HasSubstr("nested"));
  EXPECT_THAT(error_of([] { verify(nested(20, 10)); }), HasSubstr("with composites inlined"));
}

TEST(Symbols, ASharedBodyIsSearchedOnce) {
  Graph graph = nested(20, 10);
  graph.add_input("rows", InputKind::argument, {f32, {Dim("batch", 1)}});
  EXPECT_THAT(symbols_of(graph), testing::ElementsAre(Dim("batch", 1)));
}

}  // namespace
}  // namespace sinter::ir
