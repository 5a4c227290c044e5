#include "models.h"

#include <algorithm>
#include <memory>

#include "data.h"
#include "examples/gpt2/decoder.h"

namespace bench {
namespace {

Work gpt2_forward(const gpt2::Model& model, const Tensor& tokens) {
  const auto forward = sn::compile([model](const Tensor& x) { return gpt2::forward(model, x); });
  return {[forward, tokens] { return Tensors{forward(tokens)}; }};
}

/// Shows the weights in the order of PyTorch's parameters.
struct TrainedGpt2 {
  gpt2::Model model;

  void visit_state(sn::StateVisitor& visit) {
    visit(model.token_embedding);
    visit(model.position_embedding);
    std::vector<gpt2::Affine*> layers;
    for (gpt2::Block& block : model.blocks) {
      layers.insert(layers.end(),
                    {&block.attention_norm, &block.query_key_value, &block.attention_output,
                     &block.mlp_norm, &block.expand, &block.contract});
    }
    layers.push_back(&model.final_norm);
    for (gpt2::Affine* layer : layers) {
      visit(layer->weight);
      visit(layer->bias);
    }
  }
};

class Collector final : public sn::StateVisitor {
 public:
  explicit Collector(Tensors& tensors) : tensors_(tensors) {}

 private:
  void on_tensor(Tensor& tensor) override { tensors_.push_back(tensor); }
  Tensors& tensors_;
};

/// The weights are arguments, as in training, so nothing can be prepared from them.
Work gpt2_backward(const gpt2::Model& model, const Tensor& tokens, const Tensor& targets) {
  const auto loss = [](const TrainedGpt2& trained, const Tensor& x, const Tensor& y) {
    return sn::cross_entropy(gpt2::forward(trained.model, x), y);
  };
  const auto step =
      sn::compile([loss](const TrainedGpt2& trained, const Tensor& x, const Tensor& y) {
        auto [value, gradients] = sn::value_and_grad(loss)(trained, x, y);
        Tensors outputs{value};
        Collector collect(outputs);
        collect(gradients);
        return outputs;
      });
  return {[step, trained = TrainedGpt2{model}, tokens, targets] {
    return step(trained, tokens, targets);
  }};
}

Work gpt2_decode(const gpt2::Model& model, const Tensor& prompt, const Tensor& following) {
  const auto decoder = std::make_shared<gpt2::Decoder>(model);
  const auto generating = [&](const std::vector<examples::Token>& rest) -> Call {
    return [decoder, first = prompt.to_vector<examples::Token>(), rest] {
      Tensor logits = decoder->start(first);
      for (const examples::Token token : rest) {
        sn::argmax(logits).item<examples::Token>();
        logits = decoder->step(token);
      }
      return Tensors{logits};
    };
  };
  const std::vector<examples::Token> tokens = following.to_vector<examples::Token>();
  return {generating(tokens), generating({tokens.at(0)})};
}

Work mlp_step(const Tensor& images, const Tensor& labels) {
  struct Training {
    Tensors weights;
    sn::optim::Optimizer optimizer{weights, sn::optim::Adam{}};
  };
  const auto weight = [&](const std::string& name, const sn::Shape& shape) {
    const Tensor values = host_uniform(shape, seed_of(name), -1.0 / 32, 1.0 / 16, sn::f32);
    return sn::astype(values, images.dtype());
  };
  const auto training = std::make_shared<Training>(
      Training{{weight("hidden", {128, 784}), weight("hidden.bias", {128}),
                weight("out", {10, 128}), weight("out.bias", {10})}});
  const auto loss = [](const Tensors& w, const Tensor& x, const Tensor& y) {
    return sn::cross_entropy(sn::linear(sn::relu(sn::linear(x, w[0], w[1])), w[2], w[3]), y);
  };
  const auto step = sn::compile(
      [training, loss](const Tensor& x, const Tensor& y) {
        return training->optimizer.step(loss, training->weights, x, y);
      },
      sn::State{training->weights, training->optimizer});
  return {[step, images, labels] { return Tensors{step(images, labels)}; }};
}

}  // namespace

Work load_model(const ModelChoice& choice, const Tensors& inputs) {
  if (choice.name == "mlp_step") return mlp_step(inputs.at(0), inputs.at(1));
  if (!choice.name.starts_with("gpt2")) {
    return {
        [graph = sn::load_onnx(choice.folder / "model.onnx"), inputs] { return graph(inputs); }};
  }
  const gpt2::Model model = gpt2::load_model(choice.folder, choice.dtype);
  if (choice.name == "gpt2_forward") return gpt2_forward(model, inputs.at(0));
  if (choice.name == "gpt2_backward") return gpt2_backward(model, inputs.at(0), inputs.at(1));
  if (choice.variant == "base") return gpt2_decode(model, inputs.at(0), inputs.at(1));
  const sn::Quantization format{.bits = choice.variant == "int4" ? 4 : 8};
  return gpt2_decode(gpt2::quantized(model, format), inputs.at(0), inputs.at(1));
}

Work load_file(const std::string& path, const std::map<std::string, std::int64_t>& dims) {
  const sn::Graph open = path.ends_with(".onnx") ? sn::load_onnx(path) : sn::load_graph(path);
  std::map<std::string, sn::Dim> fixed;
  for (const sn::Dim& symbol : open.symbols()) {
    const auto given = dims.find(to_string(symbol));
    fixed[to_string(symbol)] =
        given != dims.end()
            ? given->second
            : std::clamp<std::int64_t>(1, symbol.lower_bound(), symbol.upper_bound());
  }
  const sn::Graph graph = open.with_dims(fixed);
  Tensors inputs;
  for (const sn::TensorSpec& spec : graph.inputs()) {
    // As integers, these are 0 or 1, which suit tokens and masks alike.
    const double low = is_floating(spec.dtype) ? -1 : 0;
    inputs.push_back(sn::astype(uniform(spec.shape, inputs.size() + 1, low, 2), spec.dtype));
  }
  sn::eval(inputs);
  return {[graph, inputs] { return graph(inputs); }};
}

}  // namespace bench
