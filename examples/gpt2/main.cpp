#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <chrono>
#include <cmath>
#include <iostream>

#include "decoder.h"
#include "examples/text/files.h"
#include "examples/text/utf8_stream.h"
#include "perplexity.h"

namespace {

namespace sn = sinter;
using Clock = std::chrono::steady_clock;

struct Options {
  std::string folder;
  std::string prompt;
  std::string device;
  gpt2::GenerateOptions generate;
  bool show_stats = false;
  sn::Quantization format{.bits = 0};
  bool spares_embedding = false;
  std::string calibration_file;
  std::string perplexity_file;
};

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

void print_stats(Clock::time_point start, const std::vector<Clock::time_point>& arrivals) {
  if (!arrivals.empty()) {
    fmt::print(stderr, "first token after {:.2f} s\n", seconds_between(start, arrivals[0]));
  }
  // The second token waits for the plan of the step.
  if (arrivals.size() > 2) {
    fmt::print(
        stderr, "{:.1f} tokens a second from the third on\n",
        static_cast<double>(arrivals.size() - 2) / seconds_between(arrivals[1], arrivals.back()));
  }
  const sn::Stats stats = sn::stats();
  fmt::print(stderr, "{} kernels compiled, {} read from the cache, {} launched\n",
             stats.kernels_compiled, stats.kernels_loaded, stats.kernels_launched);
}

gpt2::Model load(const Options& options, const examples::Tokenizer& tokenizer) {
  gpt2::Model model = gpt2::load_model(options.folder);
  if (options.format.bits == 0) return model;
  std::vector<sn::Tensor> samples;
  if (!options.calibration_file.empty())
    samples = gpt2::windows_of(tokenizer.encode(examples::read_text(options.calibration_file)),
                               model.config);
  return gpt2::quantized(model, options.format, samples,
                         options.spares_embedding ? sn::Quantization{8, 32} : options.format);
}

void print_perplexity(const Options& options, const examples::Tokenizer& tokenizer) {
  const std::vector<examples::Token> text =
      tokenizer.encode(examples::read_text(options.perplexity_file));
  fmt::print("perplexity {:.3f} over {} tokens\n", gpt2::perplexity(load(options, tokenizer), text),
             text.size());
}

void run(const Options& options) {
  const Clock::time_point start = Clock::now();
  if (!options.device.empty()) sn::set_default_device(sn::Device(options.device));
  const examples::Tokenizer tokenizer(options.folder);
  if (!options.perplexity_file.empty()) return print_perplexity(options, tokenizer);
  std::vector<examples::Token> prompt = tokenizer.encode(options.prompt);
  gpt2::Decoder decoder(load(options, tokenizer));
  // In training, this token came before each new text.
  if (prompt.empty()) prompt.push_back(decoder.config().end_token);

  examples::Utf8Stream text;
  std::vector<Clock::time_point> arrivals;
  const gpt2::Stop stop =
      gpt2::generate(decoder, prompt, options.generate, [&](examples::Token token) {
        if (arrivals.empty()) std::cout << options.prompt;
        arrivals.push_back(Clock::now());
        std::cout << text.push(tokenizer.bytes_of(token)) << std::flush;
      });
  if (arrivals.empty()) std::cout << options.prompt;
  std::cout << text.finish() << '\n' << std::flush;
  if (!std::cout) throw sn::Error("cannot write to standard output");

  if (stop == gpt2::Stop::context_full) {
    fmt::print(stderr, "gpt2: stopped at the model's limit of {} tokens\n",
               decoder.config().positions);
  }
  if (options.show_stats) print_stats(start, arrivals);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App app("Continues a text with GPT-2.", "gpt2");
  app.add_option("folder", options.folder,
                 "Holds config.json, model.safetensors, vocab.json and merges.txt")
      ->required();
  CLI::Option* prompt = app.add_option("prompt", options.prompt, "The text to continue");
  app.add_option("-n,--tokens", options.generate.most_tokens, "The most tokens to add")
      ->capture_default_str();
  app.add_option("--temperature", options.generate.temperature,
                 "0 takes the likeliest token; 1 draws as the model predicts")
      ->capture_default_str();
  app.add_option("--seed", options.generate.seed, "For the draws")->capture_default_str();
  app.add_option("--device", options.device, "cpu, cuda[:N] or reference; else SINTER_DEVICE");
  app.add_flag("--stats", options.show_stats, "Report speed and kernels on standard error");
  CLI::Option* bits =
      app.add_option("--bits", options.format.bits, "Quantize the weights to 8 or 4 bits");
  CLI::Option* block = app.add_option("--block", options.format.block,
                                      "The weights that share a scale; 0 for one scale a channel")
                           ->capture_default_str()
                           ->needs(bits);
  app.add_flag("--int8-embedding", options.spares_embedding,
               "Keep 8 bits, in blocks of 32, for the embedding, which is also the output layer")
      ->needs(bits);
  app.add_option("--calibrate", options.calibration_file,
                 "Also round activations to int8, with one scale a channel and the ranges that "
                 "this text file gives")
      ->needs(bits)
      ->excludes(block);
  app.add_option("--perplexity", options.perplexity_file,
                 "Print the perplexity of this text file, in place of continuing a prompt")
      ->excludes(prompt);
  try {
    app.parse(argc, argv);
    if (prompt->empty() && options.perplexity_file.empty()) throw CLI::RequiredError("prompt");
    if (!bits->empty() && options.format.bits != 8 && options.format.bits != 4)
      throw CLI::ValidationError("--bits must be 8 or 4");
    if (!options.calibration_file.empty()) options.format.block = sn::per_channel;
    if (options.generate.most_tokens < 0) throw CLI::ValidationError("--tokens must be 0 or more");
    if (!std::isfinite(options.generate.temperature) || options.generate.temperature < 0) {
      throw CLI::ValidationError("--temperature must be a finite number, 0 or more");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  try {
    run(options);
  } catch (const std::exception& error) {
    fmt::print(stderr, "gpt2: {}\n", error.what());
    return 1;
  }
}
