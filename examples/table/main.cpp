// Trains a classifier on the columns of a table, and writes it as a C library for predict.c.

#include <sinter/aot.h>
#include <sinter/ops.h>
#include <sinter/runtime.h>
#include <sinter/trace.h>
#include <sinter/train.h>

#include <fstream>
#include <iostream>

#include "examples/support/command_line.h"

namespace {

namespace sn = sinter;
namespace nn = sinter::nn;

struct Options {
  std::string file;
  std::string label;
  std::vector<std::string> features;
  std::string query;
  std::string split;
  std::int64_t epochs = 10;
  std::int64_t batch_size = 64;
  double learning_rate = 3e-3;
  std::string checkpoint;
  std::string tensorboard;
  std::string output = "model";
};

sn::data::Table open(const Options& options, const std::vector<sn::data::Field>& fields) {
  if (!options.query.empty()) return sn::data::from_sqlite(options.file, options.query, {fields});
  if (options.file.ends_with(".csv")) return sn::data::from_csv(options.file, {fields});
  return sn::data::from_parquet(options.file, {fields}, options.split);
}

/// Its first layer learns each column's scale, so the library takes the numbers as they are.
nn::Sequential classifier(std::int64_t features, std::int64_t classes) {
  constexpr std::int64_t width = 64;
  return {nn::BatchNorm(features, {.momentum = std::nullopt, .affine = false}),
          nn::SwiGLU(features, width, {.bias = true}), nn::Dropout(0.1),
          nn::Linear(width, classes)};
}

sn::train::Metrics measure(const nn::Sequential& model, const sn::data::Batch& batch) {
  const sn::Tensor scores = model(batch[0]);
  return {{"loss", sn::cross_entropy(scores, batch[1])},
          {"f1", sn::train::f_beta(scores, batch[1])},
          {"auroc", sn::train::auroc(sn::softmax(scores), batch[1])},
          {"confusion", sn::train::confusion_matrix(scores, batch[1])}};
}

void write_lines(const std::filesystem::path& path, const std::vector<std::string>& lines) {
  std::ofstream file(path);
  for (const std::string& line : lines) file << line << '\n';
  if (!file.flush()) throw sn::Error("cannot write '" + path.string() + "'");
}

void run(Options options) {
  const sn::data::Field label = sn::data::Field(options.label).as_classes();
  if (options.features.empty()) {
    options.features = open(options, {label}).columns;
    std::erase(options.features, options.label);
  }
  const sn::data::Table table = open(options, {options.features, label});
  const std::vector<std::string>& classes = table.classes.at(options.label);
  if (classes.size() < 2) throw sn::Error("the labels are all the same");
  const auto [seen, unseen] = table.shuffle(0).split(0.8);
  sn::data::Loader training(seen, {.batch_size = std::min(options.batch_size, seen.size()),
                                   .shuffle = true,
                                   .remainder = sn::data::Remainder::drop});
  sn::data::Loader validation(unseen, {.batch_size = 1024});

  sn::seed(0);
  const std::int64_t features = std::ssize(options.features);
  nn::Sequential model = classifier(features, std::ssize(classes));
  const sn::optim::Schedule rate =
      sn::optim::cosine_decay(options.learning_rate, options.epochs * training.size());
  sn::optim::Optimizer optimizer(model, sn::optim::AdamW{.learning_rate = rate});
  sn::train::Trainer trainer(model, optimizer, measure);
  trainer.fit(training, validation,
              {.epochs = options.epochs,
               .checkpoint = options.checkpoint,
               .tensorboard = options.tensorboard});
  const sn::train::Results results = trainer.evaluate_all(validation);

  model.eval();
  const sn::Graph graph =
      sn::trace([&](const sn::Tensor& row) { return sn::softmax(model(sn::expand_dims(row, 0))); },
                {{"features", sn::f32, {features}}}, {.output_names = {"chances"}});
  const std::filesystem::path folder = options.output;
  sn::write_library(graph, folder, "model", {.threads = 1});
  write_lines(folder / "features.txt", options.features);
  write_lines(folder / "classes.txt", classes);
  std::cout << "confusion, with a row for each label\n"
            << sn::astype(results.arrays.at("confusion"), sn::i64) << "\nvalidation f1 "
            << std::fixed << results.values.at("f1") << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine line("table",
                             "Trains a classifier on a table, and writes it as a C library.");
  line.add("file", &options.file,
           "A Parquet file or folder, a .csv file, or with --query an SQLite database");
  line.add("label", &options.label, "The column to predict");
  line.add("--features", &options.features, "Columns of numbers; otherwise all the others");
  line.add("--query", &options.query, "Such as 'SELECT * FROM samples'");
  line.add("--split", &options.split, "Of a Hugging Face data set, such as train");
  line.add("--epochs", &options.epochs, "Passes over four fifths of the rows", 1);
  line.add("--batch-size", &options.batch_size, "Rows in a step", 2);
  line.add("--learning-rate", &options.learning_rate, "The highest of the schedule");
  line.add("--checkpoint", &options.checkpoint, "Saved after each epoch, and resumed from");
  line.add("--tensorboard", &options.tensorboard, "A folder for TensorBoard's events");
  line.add("-o,--output", &options.output,
           "Gets model.h, libmodel.a, and the names of the features and classes");
  return line.run(argc, argv, [&] { run(options); });
}
