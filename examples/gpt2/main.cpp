#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <chrono>
#include <cmath>
#include <iostream>

#include "decoder.h"
#include "utf8_stream.h"

namespace {

namespace sn = sinter;
using Clock = std::chrono::steady_clock;

struct Options {
  std::string folder;
  std::string prompt;
  std::string device;
  gpt2::GenerateOptions generate;
  bool show_stats = false;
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

void run(const Options& options) {
  const Clock::time_point start = Clock::now();
  if (!options.device.empty()) sn::set_default_device(sn::Device(options.device));
  const gpt2::Tokenizer tokenizer(options.folder);
  std::vector<gpt2::Token> prompt = tokenizer.encode(options.prompt);
  gpt2::Decoder decoder(gpt2::load_model(options.folder));
  // In training, this token came before each new text.
  if (prompt.empty()) prompt.push_back(decoder.config().end_token);

  gpt2::Utf8Stream text;
  std::vector<Clock::time_point> arrivals;
  const gpt2::Stop stop = gpt2::generate(decoder, prompt, options.generate, [&](gpt2::Token token) {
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
  app.add_option("prompt", options.prompt, "The text to continue")->required();
  app.add_option("-n,--tokens", options.generate.most_tokens, "The most tokens to add")
      ->capture_default_str();
  app.add_option("--temperature", options.generate.temperature,
                 "0 takes the likeliest token; 1 draws as the model predicts")
      ->capture_default_str();
  app.add_option("--seed", options.generate.seed, "For the draws")->capture_default_str();
  app.add_option("--device", options.device, "cpu, cuda[:N] or reference; else SINTER_DEVICE");
  app.add_flag("--stats", options.show_stats, "Report speed and kernels on standard error");
  try {
    app.parse(argc, argv);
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
