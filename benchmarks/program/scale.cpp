// Times recording, the passes and planning for the default device on graphs of several shapes,
// from 10,000 nodes to 1,000,000. Where the time for a node stays the same, the work is linear.
//   scale [NAME_PATTERN [NODES...]]

#include <fmt/core.h>
#include <sinter/sinter.h>

#include <cstdio>
#include <ctime>
#include <regex>

#include "frontend/core/graph_access.h"
#include "passes/inline_composites.h"
#include "tangle.h"
#include "targets/plan/build_plan.h"
#include "targets/target.h"

namespace {

namespace sn = sinter;
using sn::Tensor;
using Tensors = std::vector<Tensor>;

constexpr int width = 8;

Tensor stored(const sn::Shape& shape) {
  return sn::tensor(std::vector<float>(shape.elements().value(), 0.01F), shape);
}

Tensors many_stored(int count, const sn::Shape& shape) {
  Tensors tensors(count);
  for (Tensor& tensor : tensors) tensor = stored(shape);
  return tensors;
}

Tensors chain(const Tensor& input, int steps) {
  Tensor x = input;
  for (int i = 0; i < steps; ++i) x = sn::tanh(x) + 1;
  return {x};
}

Tensors many_inputs(const Tensor& x, int steps) {
  Tensor total = x;
  for (const Tensor& term : many_stored(steps, x.shape())) total = total + term;
  return {total};
}

Tensors many_outputs(const Tensor& x, int steps) {
  Tensors results(steps);
  for (int i = 0; i < steps; ++i) results[i] = sn::sum(x * (i + 2), {1});
  return results;
}

/// One computed value has all the others as its users, and one node has them all as operands.
Tensors fan(const Tensor& x, int steps) {
  return {sn::stack(many_outputs(sn::softmax(x), steps))};
}

Tensors shared(const Tensor& x, int steps) {
  Tensor a = x;
  Tensor b = sn::tanh(x);
  for (int i = 0; i < steps; ++i) std::tie(a, b) = std::pair(a + b, a - b);
  return {a, b};
}

Tensors tangle(const Tensor& x, int steps) {
  return {bench::tangled_chain(x, steps)};
}

Tensors updates(const Tensor& x, int steps) {
  Tensor rows = sn::zeros({steps, width});
  Tensor row = x[sn::Slice{0, 1}];
  for (int i = 0; i < steps; ++i) {
    row = sn::tanh(row);
    rows = sn::slice_update(rows, row, 0, i);
  }
  return {rows};
}

Tensor through_layers(const Tensors& weights, Tensor x) {
  for (const Tensor& weight : weights) x = x + sn::softmax(sn::matmul(sn::layer_norm(x), weight));
  return sn::sum(x);
}

Tensors layers(const Tensor& x, int steps) {
  return {through_layers(many_stored(steps, {width, width}), x)};
}

Tensors layers_gradient(const Tensor& x, int steps) {
  return sn::grad(through_layers)(many_stored(steps, {width, width}), x);
}

Tensors chain_gradient(const Tensor& x, int steps) {
  return {sn::grad([&](const Tensor& v) { return sn::sum(chain(v, steps)[0]); })(x)};
}

/// One weight serves every step, so its gradient is a sum over them all.
Tensors recurrent_gradient(const Tensor& x, int steps) {
  const auto loss = [&](const Tensor& weight) {
    Tensor state = x;
    for (int i = 0; i < steps; ++i) state = sn::tanh(sn::matmul(state, weight) + x);
    return sn::sum(state);
  };
  return {sn::grad(loss)(stored({width, width}))};
}

/// Every step's gradient reads one value, which many kernels lie before.
Tensors stack_gradient(const Tensor& x, int steps) {
  const auto loss = [&](const Tensor& start) {
    Tensors states{start};
    for (int i = 0; i < steps; ++i) states.push_back(sn::tanh(states.back()));
    return sn::sum(sn::square(sn::stack(states)));
  };
  return {sn::grad(loss)(x)};
}

struct Workload {
  const char* name;
  Tensors (*record)(const Tensor& x, int steps);
  sn::Dim rows = width;

  sn::Graph trace(int steps) const {
    return sn::trace([&](const Tensor& x) { return record(x, steps); },
                     {{"x", sn::f32, {rows, width}}});
  }
};

/// Composites count as the primitives in them.
double nodes_of(const sn::Graph& graph) {
  return sn::passes::inline_calls(sn::frontend::GraphAccess::get(graph)).size();
}

/// Of the processor, so that other work on the machine matters less.
double seconds() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

void measure(const Workload& workload, double wanted_nodes) {
  const double nodes_a_step = (nodes_of(workload.trace(200)) - nodes_of(workload.trace(100))) / 100;
  const double start = seconds();
  const sn::Graph graph = workload.trace(static_cast<int>(wanted_nodes / nodes_a_step));
  const double recorded = seconds();
  double optimized = recorded;
  sn::targets::build_plan(
      sn::frontend::GraphAccess::get(graph), sn::targets::describe(sn::default_device()),
      {.after_pass = [&](const char*, const sn::ir::Graph&) { optimized = seconds(); }});
  const double planned = seconds();
  const double nodes = nodes_of(graph);
  const auto each = [&](double begin, double end) { return (end - begin) * 1e6 / nodes; };
  fmt::print("| {} | {:.0f} | {:.1f} | {:.1f} | {:.1f} |\n", workload.name, nodes,
             each(start, recorded), each(recorded, optimized), each(optimized, planned));
  std::fflush(stdout);
}

std::vector<double> read_sizes(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return {1e4, 1e5, 1e6};
  std::vector<double> sizes;
  for (const std::string& argument : arguments) {
    char* end = nullptr;
    const double nodes = sizes.emplace_back(std::strtod(argument.c_str(), &end));
    if (*end != '\0' || !(nodes >= 1e3 && nodes <= 1e9))
      throw std::runtime_error("expected from 1e3 to 1e9 nodes, got " + argument);
  }
  return sizes;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::regex filter(argc > 1 ? argv[1] : "");
  const std::vector<double> sizes = read_sizes({argv + std::min(argc, 2), argv + argc});
  fmt::print(
      "Microseconds of processor time for each node, on {}.\n\n"
      "| Graph | Nodes | Recording | Passes | Planning |\n|---|---|---|---|---|\n",
      to_string(sn::default_device()));
  for (const Workload& workload : std::vector<Workload>{
           {"chain", chain},
           {"many_inputs", many_inputs},
           {"many_outputs", many_outputs},
           {"fan", fan},
           {"shared", shared},
           {"tangle", tangle},
           {"updates", updates},
           {"layers", layers},
           {"chain_gradient", chain_gradient},
           {"recurrent_gradient", recurrent_gradient},
           {"stack_gradient", stack_gradient},
           {"layers_gradient", layers_gradient},
           {"symbolic_layers_gradient", layers_gradient, sn::Dim("batch", 1, 64)}}) {
    if (!std::regex_search(workload.name, filter)) continue;
    for (const double nodes : sizes) measure(workload, nodes);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "scale: %s\n", error.what());
  return 1;
}
