#include "graph/control.h"
#include "graph/support/fail.h"
#include "tests/support/test_graph.h"

namespace sinter::tests {
namespace {

using namespace ir;

class Cases {
 public:
  explicit Cases(DType floating) : real_(floating) {}

  std::vector<GraphCase> build() {
    elementwise();
    views();
    indexing();
    reductions();
    others();
    control();
    return std::move(cases_);
  }

 private:
  using Graph = TestGraph;

  void add(std::string name, const std::function<NodeId(Graph&)>& body) {
    Graph& g = cases_.emplace_back(GraphCase{std::move(name), {}}).test;
    g.bindings.bind(n_, 3);
    g.output(body(g));
  }
  NodeId real(Graph& g, const Shape& shape) const { return g.random({real_, shape}); }

  void complex_numbers() {
    add("parts", [&](Graph& g) {
      const NodeId z = g.add(Op::view_as_complex, {real(g, {n_, 2})});
      const NodeId swapped = g.add(Op::complex, {g.add(Op::imag, {z}), g.add(Op::real, {z})});
      return g.add(Op::view_as_real, {g.add(Op::add, {z, swapped})});
    });
    add("fourier", [&](Graph& g) {
      return g.add(Op::fourier, {real(g, {n_, 6})}, FourierParameters{1, 6, true});
    });
  }

  void elementwise() {
    for (const OpInfo& row : op_table) {
      if (!is_elementwise(row.op) || row.op == Op::cast || row.op == Op::bitcast) continue;
      const bool is_bitwise = row.domain == Domain::bits || row.domain == Domain::integer;
      const bool is_positive =
          row.op == Op::sqrt || row.op == Op::log || row.op == Op::log1p || row.op == Op::power;
      add(std::string(row.name), [&](Graph& g) {
        std::vector<NodeId> operands;
        if (row.op == Op::select) operands.push_back(g.input({boolean, {4}}, {1, 0, 0, 1}));
        while (std::ssize(operands) < row.operands) {
          operands.push_back(is_bitwise ? g.random({i32, {4}}, 0, 20)
                                        : g.random({real_, {4}}, is_positive ? 0.5 : -2, 2));
        }
        return g.add(row.op, operands);
      });
    }
    add("square", [&](Graph& g) {
      const NodeId x = real(g, {n_});
      return g.add(Op::multiply, {x, x});
    });
    add("cube of either sign", [&](Graph& g) {
      return g.add(Op::power, {g.input({real_, {3}}, {-1.5, 0, 2}), g.full({real_, {3}}, 3)});
    });
    add("cast", [&](Graph& g) { return g.add(Op::cast, {real(g, {3})}, CastAttributes{f64}); });
    add("bitcast", [&](Graph& g) {
      return g.add(Op::bitcast, {g.random({i32, {3}}, -9, 9)}, CastAttributes{u32});
    });
  }

  void views() {
    add("reshape", [&](Graph& g) { return g.reshape(real(g, {n_, 4}), {2, 2 * n_}); });
    add("broadcast", [&](Graph& g) { return g.broadcast(real(g, {2, 1}), {1, n_, 2, 2}); });
    add("permute", [&](Graph& g) { return g.permute(real(g, {2, n_, 4}), {1, 2, 0}); });
    const auto slices = [&](const std::string& name, const SliceAttributes& region) {
      add("slice " + name, [&](Graph& g) { return g.add(Op::slice, {real(g, {n_, 5})}, region); });
      add("slice_update " + name, [&](Graph& g) {
        return g.add(Op::slice_update, {real(g, {n_, 5}), real(g, region.shape)}, region);
      });
    };
    slices("dense", {{1, 2}, {1, 1}, {n_ - 1, 2}});
    slices("strided", {{0, 1}, {2, 3}, {(n_ + 1) / 2, 2}});
    slices("reversed", {{n_ - 1, 4}, {-1, -2}, {n_, 3}});
    slices("empty and outside", {{7, 0}, {1, 1}, {n_ - 3, 5}});
    add("many slices", [&](Graph& g) {
      const NodeId x = real(g, {13});
      NodeId total = real(g, {2});
      for (int i = 0; i < 12; ++i) {
        const NodeId part = g.add(Op::slice, {x}, SliceAttributes{{i}, {1}, {2}});
        total = g.add(Op::add, {g.add(Op::sin, {total}), part});
      }
      return total;
    });
    add("window", [&](Graph& g) {
      return g.add(Op::window, {real(g, {8, 2})}, WindowAttributes{0, 8, 2, 2, 2});
    });
    add("pad", [&](Graph& g) {
      return g.add(Op::pad, {real(g, {2, n_}), real(g, {})}, PadAttributes{{1, 0}, {0, n_}});
    });
    add("concatenate", [&](Graph& g) {
      const NodeId twice = real(g, {2, n_});
      return g.add(Op::concatenate, {twice, g.full({real_, {2, 1}}, 5), real(g, {2, 0}), twice},
                   AxisAttributes{1});
    });
  }

  void indexing() {
    const auto indices = [](Graph& g) { return g.input({i32, {3, 2}}, {0, 3, -4, 1, 2, -1}); };
    add("gather", [&](Graph& g) {
      return g.add(Op::gather, {real(g, {4, 2}), indices(g)}, AxisAttributes{0});
    });
    add("gather one a line", [&](Graph& g) {
      return g.add(Op::gather, {real(g, {2, n_}), g.input({i64, {2, 1}}, {-1, 0})},
                   AxisAttributes{1});
    });
    add("gather from a shared table", [&](Graph& g) {
      const NodeId table = real(g, {3, 2});
      const NodeId rows = g.input({u8, {3, 2}}, {2, 2, 0, 0, 2, 2});
      return g.add(Op::multiply, {g.add(Op::gather, {table, rows}, AxisAttributes{0}), table});
    });
    for (const bool accumulate : {false, true}) {
      add(text("scatter, accumulating: {}", accumulate), [&](Graph& g) {
        return g.add(Op::scatter, {real(g, {4, 2}), indices(g), real(g, {3, 2})},
                     ScatterAttributes{0, accumulate, false});
      });
    }
    add("scatter, unique", [&](Graph& g) {
      return g.add(Op::scatter, {real(g, {4}), g.input({i8, {2}}, {3, 1}), real(g, {2})},
                   ScatterAttributes{0, false, true});
    });
  }

  void reductions() {
    using enum Reduction;
    for (const Reduction kind : {sum, product, max, min, argmax, argmin}) {
      add(std::string(to_string(kind)), [&](Graph& g) {
        return g.reduce(kind, real(g, {2, 2, n_}),
                        gives_position(kind) ? std::vector{2} : std::vector{0, 2});
      });
    }
    add("product with 0 to 3 zeros", [&](Graph& g) {
      const Numbers rows{2, 1, 3, 4, 2, 0, 3, 4, 2, 0, 3, 0, 0, 0, 3, 0};
      return g.reduce(product, g.input({real_, {4, 4}}, rows), {1});
    });
    for (const Reduction kind : {sum, product, max, min}) {
      add(text("running {}", kind), [&](Graph& g) {
        return g.add(Op::cumulative, {real(g, {2, n_})},
                     CumulativeAttributes{kind, 1, kind == product || kind == min});
      });
    }
    add("running product with zeros", [&](Graph& g) {
      return g.add(Op::cumulative, {g.input({real_, {6}}, {2, 0, 3, 0, 0, 4})},
                   CumulativeAttributes{product});
    });
    add("sort", [&](Graph& g) { return g.add(Op::sort, {real(g, {2, n_})}, SortAttributes{}); });
    add("positions of the greatest", [&](Graph& g) {
      return g.add(Op::sort, {g.random({u64, {2, 4}}, 0, 9)}, SortAttributes{true, true, 3});
    });
    if (!is_half(real_)) complex_numbers();
    add("overlap_add", [&](Graph& g) {
      return g.add(Op::overlap_add, {real(g, {2, 3, 3})}, WindowAttributes{1, 8, 3, 2, 1});
    });
    add("matmul",
        [&](Graph& g) { return g.add(Op::matmul, {real(g, {2, 2, n_}), real(g, {2, n_, 4})}); });
    add("products of bytes", [&](Graph& g) {
      const auto words = [&](DType dtype, const Shape& shape, int axis) {
        const double lowest = dtype == u8 ? 0 : -128;
        return g.add(Op::pack_bytes, {g.random({dtype, shape}, lowest, lowest + 255)},
                     AxisAttributes{axis});
      };
      const NodeId sums = g.add(Op::matmul, {words(u8, {n_, 8}, 1), words(i8, {8, 3}, 0)});
      return g.add(Op::dot_bytes, {sums, words(i8, {n_, 12}, 1)});
    });
    add("matmul of transposes", [&](Graph& g) {
      return g.add(Op::matmul,
                   {g.permute(real(g, {n_, 2}), {1, 0}), g.permute(real(g, {4, n_}), {1, 0})});
    });
  }

  void others() {
    add("iota and dimension", [&](Graph& g) {
      const NodeId count = g.add(Op::dimension, {}, DimensionAttributes{2 * n_ + 1});
      const NodeId total =
          g.add(Op::add, {g.add(Op::iota, {}, IotaAttributes{n_}), g.broadcast(count, {n_})});
      return g.add(Op::divide, {real(g, {n_}), g.add(Op::cast, {total}, CastAttributes{real_})});
    });
    add("nested composites", [&](Graph& g) {
      Graph inner;
      inner.output(inner.add(Op::tanh, {inner.input({real_, {n_}}, {})}));
      const CompositeAttributes squash{"squash", std::make_shared<ir::Graph>(inner.graph)};
      Graph outer;
      const NodeId first = outer.add(Op::composite, {outer.input({real_, {n_}}, {})}, squash);
      outer.output(outer.add(Op::multiply, {first, outer.input({real_, {n_}}, {})}));
      const CompositeAttributes gate{"gate", std::make_shared<ir::Graph>(outer.graph)};
      return g.add(Op::composite, {g.add(Op::composite, {real(g, {n_}), real(g, {n_})}, gate)},
                   squash);
    });
  }

  /// A body over vectors, of which the first `flags` are one boolean instead.
  Body body(int inputs, const std::function<std::vector<NodeId>(Graph&)>& outputs,
            int flags = 0) const {
    Graph g;
    for (int i = 0; i < inputs; ++i)
      g.input(i < flags ? TensorType{boolean, {}} : TensorType{real_, {2}}, {});
    for (const NodeId output : outputs(g)) g.output(output);
    return std::make_shared<ir::Graph>(g.graph);
  }

  void control() {
    const auto call = [&](Graph& g, Op op, const std::vector<NodeId>& operands,
                          const Attributes& how, int result) {
      return g.add(Op::result, {g.add(op, operands, how)},
                   ResultAttributes{result, result_types(op, how)[result]});
    };
    const Body product = body(2, [](Graph& g) {
      return std::vector{g.add(Op::multiply, {0, g.add(Op::sin, {1})}),
                         g.add(Op::multiply, {0, 0})};
    });
    const Body swap = body(2, [](Graph&) { return std::vector<NodeId>{1, 0}; });
    add("checkpoint", [&](Graph& g) {
      return call(g, Op::checkpoint, {real(g, {2}), real(g, {2})}, CheckpointAttributes{product},
                  0);
    });
    for (const double chosen : {0, 1}) {
      add(text("cond {}", chosen), [&](Graph& g) {
        return call(g, Op::cond, {g.input({boolean, {}}, {chosen}), real(g, {2}), real(g, {2})},
                    CondAttributes{product, swap}, 0);
      });
    }
    for (const int result : {0, 1, 2}) {
      add(text("scan result {}", result), [&](Graph& g) {
        return call(g, Op::scan, {real(g, {2}), real(g, {n_, 2})},
                    ScanAttributes{product, 1, 1, n_, result == 1}, result);
      });
    }
    add("custom_vjp", [&](Graph& g) {
      const CustomVjpAttributes how{
          body(1, [](Graph& inner) { return std::vector{inner.add(Op::exp, {0})}; }),
          body(3, [](Graph& inner) { return std::vector{inner.add(Op::multiply, {1, 2})}; })};
      return call(g, Op::custom_vjp, {real(g, {2})}, how, 0);
    });
    add("size and require", [&](Graph& g) {
      const Dim found = as_found(Dim("found", 0, 4));
      g.add(Op::size, {g.input({i64, {}}, {3})}, SizeAttributes{found});
      g.add(Op::require, {}, RequireAttributes{found, 3});
      const NodeId part = g.add(Op::slice, {real(g, {4})}, SliceAttributes{{1}, {1}, {found}});
      return g.add(Op::reduce, {part}, ReduceAttributes{Reduction::sum, {0}});
    });
    add("while_loop", [&](Graph& g) {
      const Body once = body(
          2,
          [](Graph& inner) {
            return std::vector{inner.add(Op::bitwise_not, {0}), inner.add(Op::exp, {1})};
          },
          1);
      return call(g, Op::while_loop, {g.input({boolean, {}}, {1}), g.full({real_, {2}}, 1)},
                  WhileAttributes{once}, 1);
    });
  }

  DType real_;
  Dim n_{"n", 1, 8};
  std::vector<GraphCase> cases_;
};

}  // namespace

std::vector<GraphCase> graph_cases(DType floating) {
  return Cases(floating).build();
}

}  // namespace sinter::tests
