// Trains a small GPT on the bytes of a text file, and samples from it.

#include <sinter/ops.h>
#include <sinter/runtime.h>
#include <sinter/train.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <iostream>

#include "examples/support/command_line.h"
#include "examples/text/utf8_stream.h"

namespace {

namespace sn = sinter;
namespace nn = sinter::nn;

struct Options {
  std::string text;
  std::int64_t steps = 1000;
  std::int64_t batch_size = 16;
  std::int64_t context = 64;
  std::int64_t width = 128;
  std::int64_t heads = 4;
  std::int64_t layers = 2;
  double dropout = 0;
  double learning_rate = 3e-3;
  bool bf16 = false;
  std::int64_t seed = 0;
  std::string checkpoint;
  std::string prompt;
  std::int64_t tokens = 400;
  double temperature = 0.7;
};

struct Gpt : nn::Module<Gpt> {
  nn::Embedding tokens;
  nn::TransformerEncoder stack;

  explicit Gpt(const Options& options)
      : tokens(256, options.width),
        stack(options.width, options.heads, options.layers,
              {.feedforward = 4 * options.width,
               .dropout = options.dropout,
               .activation = nn::GELU(),
               .norm_first = true,
               .final_norm = true,
               .bias = false,
               .rotary = nn::RotaryOptions{}}) {
    initialize({"tokens", "*proj*", "*linear*"}, nn::init::normal(0, 0.02));
  }

  void visit_state(sn::StateVisitor& visit) {
    visit("tokens", tokens);
    visit("stack", stack);
  }

  /// Scores for the byte after each of `text`, which follows what `cache` has seen.
  sn::Tensor forward(const sn::Tensor& text, nn::TransformerCache* cache = nullptr) const {
    const sn::Tensor x = tokens(text);
    const sn::Tensor y = cache != nullptr ? stack(x, *cache) : stack(x, {.causal = true});
    return sn::astype(tokens.as_linear(y), sn::f32);
  }
};

void train(Gpt& model, const Options& options) {
  const sn::data::Dataset all =
      sn::data::from_token_file(options.text, options.context, {.dtype = sn::u8, .stride = 1});
  // The last twentieth is held out, and judged by a fixed sample of its windows.
  const std::int64_t end = all.size() - std::max<std::int64_t>(all.size() / 20, 1);
  const sn::data::Dataset held_out = all.slice(end, all.size()).shuffle(0);
  sn::data::Loader training(all.slice(0, std::max<std::int64_t>(end, 1)),
                            {.batch_size = options.batch_size,
                             .shuffle = true,
                             .seed = static_cast<std::uint64_t>(options.seed)});
  sn::data::Loader validation(held_out.slice(0, std::min(held_out.size(), 8 * options.batch_size)),
                              {.batch_size = options.batch_size});

  const std::int64_t warmup = options.steps / 20;
  const sn::optim::Schedule rate = sn::optim::warmup(
      warmup, sn::optim::cosine_decay(options.learning_rate, options.steps - warmup,
                                      options.learning_rate / 10));
  sn::optim::Optimizer optimizer(
      model, sn::optim::AdamW{.learning_rate = rate, .beta2 = 0.99, .weight_decay = 0.1},
      {.groups = {{"*norm*", sn::optim::Adam{.learning_rate = rate, .beta2 = 0.99}}},
       .clip_norm = 1});
  sn::train::Trainer trainer(model, optimizer, [](const Gpt& gpt, const sn::data::Batch& batch) {
    return sn::cross_entropy(gpt(batch[0]), batch[1]);
  });
  trainer.fit(training, validation,
              {.steps = options.steps, .validate_every = 200, .checkpoint = options.checkpoint});
}

void sample(const Gpt& model, const Options& options) {
  nn::TransformerCache cache = model.stack.make_cache(1, options.context);
  const auto next = sn::compile(
      [&](const sn::Tensor& byte) {
        const sn::Tensor scores = model(sn::reshape(byte, {1, 1}), &cache);
        return options.temperature > 0 ? sn::random::categorical(scores / options.temperature)
                                       : sn::argmax(scores, -1);
      },
      sn::State{cache});

  // After a byte that it has never seen, the model gives noise. So by default it starts as the text
  // does.
  std::string text = options.prompt;
  if (text.empty()) text += static_cast<char>(std::ifstream(options.text).get());
  examples::Utf8Stream stream;
  std::cout << stream.push(text);
  // The cache holds the text from `first` up to `seen`. Once full, it starts again from the middle.
  std::int64_t first = 0;
  std::int64_t seen = 0;
  for (std::int64_t i = 0; i < options.tokens; ++i) {
    if (std::ssize(text) - first > options.context) {
      seen = first = std::ssize(text) - (options.context + 1) / 2;
      cache.reset();
    }
    sn::Tensor drawn;
    while (seen < std::ssize(text)) drawn = next(static_cast<unsigned char>(text[seen++]));
    text += static_cast<char>(drawn.item<int>());
    // A model that has learned little draws control characters, which would steer the terminal.
    const auto byte = static_cast<unsigned char>(text.back());
    const bool is_control = std::iscntrl(byte) != 0 && std::isspace(byte) == 0;
    std::cout << stream.push(is_control ? "?" : text.substr(text.size() - 1)) << std::flush;
  }
  std::cout << stream.finish() << '\n';
}

void run(Options options) {
  std::error_code error;
  const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(options.text, error));
  if (error) throw sn::Error("cannot read '" + options.text + "': " + error.message());
  if (bytes < 2) throw sn::Error("'" + options.text + "' has too little text to learn from");
  options.context = std::min(options.context, bytes / 2);

  sn::seed(options.seed);
  Gpt model(options);
  if (options.bf16) model.mixed_precision(sn::bf16);
  std::cerr << model.parameter_count() << " parameters, " << bytes << " bytes of text\n";
  train(model, options);
  sample(model.eval(), options);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  examples::CommandLine line("tiny_gpt", "Trains a small GPT on a text file, and samples from it.");
  line.add("text", &options.text, "Any file of text");
  line.add("--steps", &options.steps, "Batches to train on", 1);
  line.add("--batch-size", &options.batch_size, "Windows of text in a batch", 1);
  line.add("--context", &options.context, "Bytes in a window", 1);
  line.add("--width", &options.width, "Features of the model", 1);
  line.add("--heads", &options.heads, "Of each attention", 1);
  line.add("--layers", &options.layers, "Of the model", 1);
  line.add("--dropout", &options.dropout, "From 0 to 1");
  line.add("--learning-rate", &options.learning_rate, "The highest of the schedule");
  line.add("--bf16", &options.bf16, "Computes the products in bf16");
  line.add("--seed", &options.seed, "For the first weights, the order and the sampling");
  line.add("--checkpoint", &options.checkpoint, "Resumed from; a finished one is only sampled");
  line.add("--prompt", &options.prompt, "The text to continue; by default, the file's first byte");
  line.add("-n,--tokens", &options.tokens, "Bytes to sample");
  line.add("--temperature", &options.temperature, "0 takes the likeliest byte");
  return line.run(argc, argv, [&] { run(options); });
}
