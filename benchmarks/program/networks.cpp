#include "networks.h"

#include <memory>

#include "library.h"

namespace bench {
namespace {

/// In step with `training` in benchmarks/peers/torch_models.py.
Work training_step(const sn::Graph& graph, const Tensor& input,
                   const std::vector<sn::SymbolicDim>& dims) {
  struct Training {
    sn::nn::GraphModule model;
    sn::optim::Optimizer optimizer{model, sn::optim::SGD{.learning_rate = 1e-4, .momentum = 0.9}};
  };
  const auto training = std::make_shared<Training>(sn::nn::GraphModule(graph));
  const auto loss = [](const sn::nn::GraphModule& model, const Tensor& x) {
    return sn::mean(sn::square(sn::astype(model.forward(x), sn::f32)));
  };
  const auto step = sn::compile(
      [training, loss](const Tensor& x) {
        return training->optimizer.step(loss, training->model, x);
      },
      {sn::State{training->model, training->optimizer}, dims});
  return {[step, input] { return Tensors{step(input)}; }};
}

}  // namespace

Work load_network(const Json& request, const Tensor& input) {
  const std::filesystem::path folder = request.at("folder").get<std::string>();
  const bool is_symbolic = request.at("variant") == "symbolic";
  sn::OnnxOptions options;
  for (const auto& [name, size] : request.at("dims").items())
    options.dims[name] = is_symbolic ? sn::Dim(name, 1) : sn::Dim(size.get<std::int64_t>());
  const sn::Graph graph = sn::load_onnx(folder / "model.onnx", options);

  if (request.at("use") == "training") {
    std::vector<sn::SymbolicDim> dims;
    const sn::Shape shape = graph.inputs()[0].shape;
    for (int axis = 0; axis < shape.rank(); ++axis)
      if (!shape[axis].is_constant()) dims.emplace_back(0, axis, shape[axis]);
    return training_step(graph, input, dims);
  }
  if (request.at("variant") != "library") return {[graph, input] { return graph({input}); }};
  const Library library(graph, input, {}, sn::WeightsMode::embed);
  return {[library] { return Tensors{library()}; }};
}

}  // namespace bench
