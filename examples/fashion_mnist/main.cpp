// Trains a small convolutional network on Fashion-MNIST, alone or under `mpirun -n N`.

#include <sinter/distributed.h>
#include <sinter/onnx.h>
#include <sinter/ops.h>
#include <sinter/runtime.h>
#include <sinter/trace.h>
#include <sinter/train.h>

#include <cstdio>
#include <iostream>

#include "examples/support/command_line.h"

namespace {

namespace sn = sinter;
namespace nn = sinter::nn;

struct Options {
  std::string folder = "/usr/share/datasets/fashion-mnist";
  std::int64_t epochs = 2;
  std::int64_t batch_size = 128;
  std::int64_t seed = 0;
  double learning_rate = 4e-3;
  std::string checkpoint;
  std::string log;
  std::string weights;
  std::string onnx;
};

struct Classifier : nn::Module<Classifier> {
  nn::Conv2d conv1{1, 16, 4, {.stride = 2, .padding = 1, .bias = false}};
  nn::Conv2d conv2{16, 32, 3, {.stride = 2, .padding = 1, .bias = false}};
  nn::BatchNorm2d norm1{16};
  nn::BatchNorm2d norm2{32};
  nn::Sequential head{nn::Flatten(), nn::Linear(32 * 7 * 7, 128), nn::ReLU(), nn::Dropout(0.1),
                      nn::Linear(128, 10)};

  void visit_state(sn::StateVisitor& visit) {
    visit("conv1", conv1);
    visit("norm1", norm1);
    visit("conv2", conv2);
    visit("norm2", norm2);
    visit("head", head);
  }

  /// `images` are u8 [batch, 28, 28].
  sn::Tensor forward(const sn::Tensor& images) const {
    sn::Tensor x = sn::expand_dims(images / 255.0, 1);
    x = sn::relu(norm1(conv1(x)));
    x = sn::relu(norm2(conv2(x)));
    return head(x);
  }
};

sn::train::Metrics measure(const Classifier& model, const sn::data::Batch& batch) {
  const sn::Tensor scores = model(batch[0]);
  return {{"loss", sn::cross_entropy(scores, batch[1])},
          {"accuracy", sn::train::accuracy(scores, batch[1])}};
}

sn::data::Dataset read(const std::filesystem::path& folder, const std::string& part) {
  if (!std::filesystem::is_directory(folder)) {
    throw sn::Error("there is no folder '" + folder.string() +
                    "'; install Debian's dataset-fashion-mnist, or name another with --data");
  }
  return sn::data::from_idx(folder / (part + "-images-idx3-ubyte.gz"),
                            folder / (part + "-labels-idx1-ubyte.gz"));
}

void run(const Options& options) {
  const sn::data::Shard shard{sn::distributed::rank(), sn::distributed::world_size()};
  if (shard.count > 1 && sn::default_device().kind() == sn::Device::Kind::cuda) {
    sn::set_default_device(sn::Device::cuda(sn::distributed::local_rank()));
  }
  const std::int64_t batch_size = std::max<std::int64_t>(options.batch_size / shard.count, 1);
  sn::data::Loader training(read(options.folder, "train"),
                            {.batch_size = batch_size,
                             .shuffle = true,
                             .seed = static_cast<std::uint64_t>(options.seed),
                             .remainder = sn::data::Remainder::drop,
                             .shard = shard});
  sn::data::Loader test(read(options.folder, "t10k"), {.batch_size = 250, .shard = shard});

  sn::seed(options.seed);
  Classifier model;
  if (shard.rank == 0) std::cout << model << '\n' << std::flush;

  const std::int64_t steps = std::max<std::int64_t>(options.epochs * training.size(), 1);
  const sn::optim::Schedule rate = sn::optim::warmup(
      steps / 20, sn::optim::cosine_decay(options.learning_rate, steps - steps / 20));
  sn::optim::Optimizer optimizer(model, sn::optim::AdamW{.learning_rate = rate});

  sn::train::Trainer trainer(model, optimizer, measure);
  trainer.fit(training,
              {.epochs = options.epochs, .checkpoint = options.checkpoint, .log = options.log});
  const double accuracy = trainer.evaluate(test).at("accuracy");
  if (shard.rank != 0) return;
  if (!options.weights.empty()) model.save_weights(options.weights);
  if (!options.onnx.empty()) {
    const sn::TensorSpec images{"images", sn::u8, {sn::Dim("batch"), 28, 28}};
    sn::save_onnx(sn::trace(model.eval(), {images}, {.output_names = {"scores"}}), options.onnx);
  }
  std::printf("test accuracy %.4f\n", accuracy);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine line("fashion_mnist", "Trains a classifier of clothes, and tests it.");
  line.add("--epochs", &options.epochs, "Passes over the training images");
  line.add("--batch-size", &options.batch_size, "Images in a step, of all ranks together", 1);
  line.add("--learning-rate", &options.learning_rate, "The highest of the schedule");
  line.add("--seed", &options.seed, "For the first weights, the order and dropout");
  line.add("--data", &options.folder, "Holds the four IDX files; otherwise Debian's folder");
  line.add("--checkpoint", &options.checkpoint, "Saved after each epoch, and resumed from");
  line.add("--log", &options.log, "Gets the metrics, as lines of JSON");
  line.add("-o,--output", &options.weights, "Gets the weights, as safetensors");
  line.add("--onnx", &options.onnx, "Gets the model, as ONNX");
  return line.run(argc, argv, [&] { run(options); });
}
