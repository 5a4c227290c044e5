// Teaches a small network to tell three spirals apart, then saves it as a graph and runs the file.

#include <sinter/sinter.h>

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <numbers>
#include <vector>

namespace {

namespace sn = sinter;
using sn::Tensor;

constexpr int classes = 3;
constexpr int hidden = 64;

struct Samples {
  Tensor points;
  Tensor labels;
};

Samples draw_spirals(int count) {
  const Tensor labels = sn::arange(count) % classes;
  const Tensor radius = sn::random::uniform({count}, 0.1, 1);
  const Tensor angle =
      labels * (2 * std::numbers::pi / classes) + 6 * radius + 0.2 * sn::random::normal({count});
  return {sn::stack({radius * sn::cos(angle), radius * sn::sin(angle)}, 1), labels};
}

/// A matrix and a bias for each layer.
using Weights = std::vector<Tensor>;

Weights initial_weights() {
  Weights weights;
  for (const auto& [in, out] : {std::pair{2, hidden}, {hidden, hidden}, {hidden, classes}}) {
    weights.push_back(sn::random::normal({in, out}) / std::sqrt(in));
    weights.push_back(sn::zeros({out}));
  }
  return weights;
}

Tensor network(const Weights& weights, Tensor x) {
  for (std::size_t i = 0; i < weights.size(); i += 2) {
    const sn::Scope scope("layer" + std::to_string(i / 2));
    x = sn::matmul(x, weights[i]) + weights[i + 1];
    if (i + 2 < weights.size()) x = sn::gelu(x);
  }
  return x;
}

struct Adam {
  explicit Adam(const Weights& weights) {
    for (const Tensor& weight : weights) {
      means.push_back(sn::zeros_like(weight));
      squares.push_back(sn::zeros_like(weight));
    }
  }

  void update(Weights& weights, const Weights& gradients) {
    steps += 1;
    const Tensor rate = 0.01 * sn::sqrt(1 - sn::pow(0.999, steps)) / (1 - sn::pow(0.9, steps));
    for (std::size_t i = 0; i < weights.size(); ++i) {
      means[i] = 0.9 * means[i] + 0.1 * gradients[i];
      squares[i] = 0.999 * squares[i] + 0.001 * sn::square(gradients[i]);
      weights[i] -= rate * means[i] / (sn::sqrt(squares[i]) + 1e-8);
    }
  }

  void visit_state(sn::StateVisitor& visit) {
    visit("means", means);
    visit("squares", squares);
    visit("steps", steps);
  }

  Weights means;
  Weights squares;
  Tensor steps = sn::zeros({});
};

template <class F>
long kernels_launched_by(const F& work) {
  const long before = sn::stats().kernels_launched;
  work();
  return sn::stats().kernels_launched - before;
}

void train(Weights& weights) {
  const Samples data = draw_spirals(384);
  Adam adam(weights);
  const auto step = [&](const Tensor& points, const Tensor& labels) {
    const auto [loss, gradients] = sn::value_and_grad([&](const Weights& current) {
      return sn::cross_entropy(network(current, points), labels);
    })(weights);
    adam.update(weights, gradients);
    return loss;
  };
  const sn::State state(weights, adam);
  const auto compiled_step = sn::compile(step, state);

  std::printf("Training on %s, with forward, backward and Adam compiled as one plan\n",
              to_string(sn::default_device()).c_str());
  long kernels = 0;
  for (int number = 0; number <= 300; ++number) {
    float loss = 0;
    kernels =
        kernels_launched_by([&] { loss = compiled_step(data.points, data.labels).item<float>(); });
    if (number % 50 == 0) std::printf("  step %3d   loss %.4f\n", number, loss);
  }
  const sn::Graph graph = sn::trace(
      step, {{"points", sn::f32, data.points.shape()}, {"labels", sn::i64, data.labels.shape()}},
      {.state = state});
  std::printf("A step is %zu operations, and ran as %ld kernels\n\n", graph.op_count(), kernels);
}

void save_and_run(const Weights& weights, const std::filesystem::path& folder) {
  const sn::Graph graph =
      sn::trace([&](const Tensor& points) { return sn::softmax(network(weights, points)); },
                {{"points", sn::f32, {sn::Dim("batch", 1), 2}}}, {.output_names = {"chances"}});
  const std::filesystem::path traced = folder / "spirals.json";
  const std::filesystem::path fused = folder / "spirals.fused.json";
  sn::save_graph(graph, traced);
  sn::save_graph(graph, fused, {.stage = sn::GraphStage::fused});
  std::printf("Saved the network, for any batch size\n  %s, as traced\n  %s, with its kernels\n",
              traced.c_str(), fused.c_str());

  const Samples unseen = draw_spirals(1000);
  const Tensor guesses = sn::argmax(sn::load_graph(traced)({unseen.points})[0], 1);
  std::printf("Loaded again, it labels %.1f%% of 1,000 new points right\n",
              100 * sn::mean(guesses == unseen.labels).item<double>());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::fprintf(stderr, "usage: demo FOLDER\nTrains a small network, and saves it in FOLDER.\n");
    return 2;
  }
  try {
    std::filesystem::create_directories(argv[1]);
    Weights weights = initial_weights();
    train(weights);
    save_and_run(weights, argv[1]);
    std::printf("\n%ld kernels were compiled, and %ld read from the cache\n",
                sn::stats().kernels_compiled, sn::stats().kernels_loaded);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "demo: %s\n", error.what());
    return 1;
  }
}
