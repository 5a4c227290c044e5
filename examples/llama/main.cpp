#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "chat.h"
#include "examples/support/command_line.h"
#include "examples/text/files.h"
#include "examples/text/utf8_stream.h"

namespace llama {
namespace {

using examples::Token;
using sn::Tensor;

/// A longer prompt is taken in pieces, which bounds the memory for its activations.
constexpr std::int64_t most_at_once = 512;

struct Options {
  std::string model;
  std::string prompt;
  std::int64_t tokens = 128;
  std::int64_t context = 0;
  std::string dtype;
  std::int64_t bits = 0;
  std::string format;
  bool keeps_floats = false;
  bool chats = false;
  std::string system;
  sn::random::Sampling sampling{.temperature = 0};
  sn::random::Penalties penalties;
  std::int64_t seed = 0;
  bool shows_stats = false;
  bool measures_perplexity = false;
  std::string logits_file;
  std::string library_folder;
};

Published load(const Options& options) {
  const bool is_on_cpu = sn::default_device() == sn::Device::cpu();
  const bool is_file = !std::filesystem::is_directory(options.model);
  if (!options.dtype.empty() && options.dtype != "f32" && options.dtype != "bf16")
    throw sn::Error("--dtype must be f32 or bf16");
  const sn::DType dtype =
      options.dtype == "bf16" || (options.dtype.empty() && !is_on_cpu) ? sn::bf16 : sn::f32;
  const bool rounds_inputs = is_on_cpu && !options.keeps_floats;
  Published published =
      is_file ? from_gguf(options.model, dtype, rounds_inputs) : from_folder(options.model, dtype);
  published.model.eval();
  if (options.bits == 0 && options.format.empty()) return published;
  sn::Quantization format = options.format.empty()
                                ? sn::Quantization{static_cast<int>(options.bits)}
                                : sn::quantization(options.format);
  format.dynamic = rounds_inputs && format.bits > 2 && format.coding <= sn::Coding::offset;
  nn::quantize(published.model, "*_proj.weight", format);
  // The output layer suffers most from few bits.
  nn::quantize(published.model,
               published.model.lm_head ? nn::Selector{"*embed_tokens.weight", "lm_head.weight"}
                                       : nn::Selector("*embed_tokens.weight"),
               {8, 32, rounds_inputs});
  return published;
}

/// One text, which grows by what it is given and by what it draws.
class Session {
 public:
  Session(const Model& model, const Options& options, std::int64_t length)
      : room_(length),
        cache_(model.make_cache(length, most_at_once)),
        counts_(sn::zeros({model.config.vocabulary}, sn::i32)),
        key_(sn::random::key(options.seed, sn::default_device())) {
    // Drawing is part of the plan, so only the token comes back from the device.
    next_ = sn::compile(
        [this, &model, &options](const Tensor& tokens) {
          const Tensor logits = model.logits(model(sn::expand_dims(tokens, 0), cache_)[{0, -1}]);
          counts_ = sn::scatter_add(counts_, tokens, 1, 0);
          const std::vector<Tensor> keys = sn::random::split(key_);
          key_ = keys[0];
          return sn::random::sample(sn::random::penalize(logits, counts_, options.penalties),
                                    options.sampling, {.key = keys[1]});
        },
        {sn::State{cache_, counts_, key_},
         {{0, 0, sn::Dim("count", 1, std::min(most_at_once, length))}}});
  }
  // The compiled function refers to the members.
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  std::int64_t room() const { return room_; }

  Token next(std::span<const Token> tokens) {
    if (std::ssize(tokens) > room_)
      throw sn::Error(fmt::format("{} tokens do not fit in the {} that are left; see --context",
                                  tokens.size(), room_));
    room_ -= std::ssize(tokens);
    while (true) {
      const std::span piece = tokens.first(std::min<std::size_t>(tokens.size(), most_at_once));
      const Tensor drawn = next_(sn::tensor(std::vector(piece.begin(), piece.end())));
      tokens = tokens.subspan(piece.size());
      if (tokens.empty()) return drawn.item<Token>();
    }
  }

 private:
  std::int64_t room_;
  Cache cache_;
  Tensor counts_;
  Tensor key_;
  std::function<Tensor(const Tensor&)> next_;
};

/// Prints what follows `prompt`. Gives the last token of that, if the session has not taken it in.
std::vector<Token> stream(Session& session, const Published& published, std::vector<Token> prompt,
                          const Options& options) {
  using Clock = std::chrono::steady_clock;
  examples::Utf8Stream text;
  std::vector times{Clock::now()};
  const std::size_t given = prompt.size();
  for (std::int64_t count = 0; count < options.tokens && !prompt.empty(); ++count) {
    if (count > 0 && session.room() == 0) {
      fmt::print(stderr, "\nllama: the context is full; see --context\n");
      break;
    }
    prompt = {session.next(prompt)};
    times.push_back(Clock::now());
    if (published.end_tokens.contains(prompt[0])) {
      prompt.clear();
    } else if (!published.tokenizer.is_special(prompt[0])) {
      std::cout << text.push(published.tokenizer.bytes_of(prompt[0])) << std::flush;
    }
  }
  std::cout << text.finish() << '\n' << std::flush;
  if (!std::cout) throw sn::Error("cannot write to standard output");
  // The first two calls wait for their plans.
  if (options.shows_stats && times.size() > 3) {
    const auto seconds = [](Clock::duration time) {
      return std::chrono::duration<double>(time).count();
    };
    fmt::print(stderr, "a prompt of {} tokens in {:.2f} s, then {:.1f} tokens a second\n", given,
               seconds(times[1] - times[0]),
               static_cast<double>(times.size() - 3) / seconds(times.back() - times[2]));
  }
  return prompt;
}

std::int64_t context_for(const Options& options, const Config& config, std::int64_t wanted) {
  // Few sizes mean few plans.
  constexpr std::int64_t step = 256;
  return options.context > 0 ? options.context
                             : std::min(config.positions, (wanted + step - 1) / step * step);
}

void chat(Published& published, const Options& options) {
  Chat frames(published, options.system);
  published.end_tokens.insert(frames.end_of_turn());
  std::vector<Token> tokens = frames.turn(options.prompt);
  Session session(
      published.model, options,
      context_for(options, published.model.config, std::ssize(tokens) + options.tokens + 2048));
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  for (std::string line;;) {
    tokens = stream(session, published, tokens, options);
    if (is_typed) std::cerr << "> ";
    if (!std::getline(std::cin, line)) return;
    std::ranges::copy(frames.turn(line), std::back_inserter(tokens));
  }
}

std::vector<Token> whole_text(const Published& published, const std::string& text) {
  std::vector<Token> tokens = published.tokenizer.vocabulary().start;
  std::ranges::copy(published.tokenizer.encode(text), std::back_inserter(tokens));
  if (tokens.empty()) throw sn::Error("the prompt has no tokens");
  return tokens;
}

Tensor logits_of(const Model& model, const Tensor& tokens) {
  Cache cache = model.make_cache(tokens.shape(0).value(), tokens.shape(0).value());
  return model.logits(model(sn::expand_dims(tokens, 0), cache))[0];
}

/// As llama.cpp measures it: in whole windows, of which only the second half counts.
void print_perplexity(const Published& published, const Options& options) {
  const std::vector<Token> text = whole_text(published, examples::read_text(options.prompt));
  const std::vector<Token>& start = published.tokenizer.vocabulary().start;
  const std::int64_t length = options.context > 0 ? options.context : most_at_once;
  const std::int64_t windows = std::ssize(text) / length;
  if (windows == 0 || length < 4)
    throw sn::Error(fmt::format("the text does not fill a window of {} tokens", length));
  const auto loss_of = sn::compile([&](const Tensor& tokens) {
    const sn::Slice scored{length / 2, length - 1};
    return sn::cross_entropy(logits_of(published.model, tokens)[scored],
                             tokens[sn::Slice{length / 2 + 1}]);
  });
  double total = 0;
  for (auto first = text.begin(); text.end() - first >= length; first += length) {
    std::vector window(first, first + length);
    std::ranges::copy(start, window.begin());
    total += loss_of(sn::tensor(window)).item<double>();
  }
  fmt::print("perplexity {:.4f} over {} windows\n", std::exp(total / static_cast<double>(windows)),
             windows);
}

/// llama_prompt takes several tokens, and llama_step one. Both give the logits of the next.
void write_library(const Model& model, const Options& options) {
  const std::int64_t length = context_for(options, model.config, 2048);
  Cache cache = model.make_cache(length, most_at_once);
  const auto entry = [&](const char* name, const sn::Dim& count) {
    const auto extend = [&](const Tensor& tokens) {
      return model.logits(model(sn::expand_dims(tokens, 0), cache)[{0, -1}]);
    };
    return sn::EntryPoint{name, sn::trace(extend, {{"tokens", sn::i32, {count}}},
                                          {sn::State{cache}, nn::state_dict(model), {"logits"}})};
  };
  const sn::LibraryFiles files = sn::write_library(
      {entry("prompt", sn::Dim("count", 1, std::min(most_at_once, length))), entry("step", 1)},
      options.library_folder, "llama",
      {.device = sn::default_device(), .weights = sn::WeightsMode::file});
  fmt::print("wrote {} and {}\n", files.header.string(), files.archive.string());
}

void run(const Options& options) {
  Published published = load(options);
  if (!options.library_folder.empty()) return write_library(published.model, options);
  if (options.measures_perplexity) return print_perplexity(published, options);
  if (options.chats) return chat(published, options);
  const std::vector<Token> prompt = whole_text(published, options.prompt);
  if (!options.logits_file.empty())
    sn::save_npy(options.logits_file, logits_of(published.model, sn::tensor(prompt)));
  Session session(
      published.model, options,
      context_for(options, published.model.config, std::ssize(prompt) + options.tokens));
  stream(session, published, prompt, options);
}

}  // namespace
}  // namespace llama

int main(int argc, char** argv) {
  llama::Options options;
  examples::CommandLine line("llama",
                             "Continues a text, or chats, with a Llama, a Qwen or a Mistral.");
  line.add("model", &options.model, "A Hugging Face folder, or a .gguf file");
  line.add("prompt", &options.prompt, "The text to continue, or the first message");
  line.add("-n,--tokens", &options.tokens, "The most tokens to add");
  line.add("--context", &options.context, "The most tokens in all; 0 for as many as are needed");
  line.add("--dtype", &options.dtype, "f32 or bf16; otherwise f32 on the CPU, and bf16 on a GPU");
  line.add("--bits", &options.bits, "Quantize the weights to 2 to 8 bits; the embedding keeps 8");
  line.add("--format", &options.format, "The same, to a format such as q4_k, fp8 or mxfp4");
  line.add("--float-inputs", &options.keeps_floats,
           "Do not round the inputs of quantized products to int8 on the CPU");
  line.add("--chat", &options.chats, "Answer the prompt, and then each line of standard input");
  line.add("--system", &options.system, "Instructions for the chat");
  line.add("--temperature", &options.sampling.temperature,
           "0 takes the likeliest token; 1 draws as the model predicts");
  line.add("--top-k", &options.sampling.top_k, "Draw among so many of the likeliest; 0 for all");
  line.add("--top-p", &options.sampling.top_p,
           "Draw among the likeliest whose chances add up to this");
  line.add("--repetition-penalty", &options.penalties.repetition,
           "Above 1, tokens that have occurred are less likely");
  line.add("--seed", &options.seed, "For the draws");
  line.add("--stats", &options.shows_stats, "Report the speed on standard error");
  line.add("--perplexity", &options.measures_perplexity,
           "Take the prompt as a text file, and print its perplexity");
  line.add("--logits", &options.logits_file,
           "Write the logits after each token of the prompt to this .npy file");
  line.add("--library", &options.library_folder,
           "Write the model into this folder as a C library, and ignore the prompt");
  return line.run(argc, argv, [&] { llama::run(options); });
}
