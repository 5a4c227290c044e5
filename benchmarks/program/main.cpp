// Sinter's side of the benchmarks. It answers the requests that benchmarks/driver/engine.py
// describes, on the device that SINTER_DEVICE names.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "data.h"
#include "examples/gpt2/decoder.h"
#include "kernels.h"

namespace bench {
namespace {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;
using sn::Tensor;
using Tensors = std::vector<Tensor>;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Json measure(const Call& call, double seconds) {
  const auto timed_call = [&] {
    const Clock::time_point start = Clock::now();
    sn::eval(call());
    sn::synchronize();
    return seconds_since(start);
  };
  sn::synchronize();
  Json answer{{"first_result_s", timed_call()}};
  timed_call();
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  while (times.size() < 3 || seconds_since(start) < seconds) times.push_back(timed_call());
  std::sort(times.begin(), times.end());
  answer["median_us"] = 1e6 * (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;

  const std::int64_t launched = sn::stats().kernels_launched;
  const Tensors outputs = call();
  answer["kernels"] = sn::stats().kernels_launched - launched;
  for (const Tensor& output : outputs) {
    Json shape = Json::array();
    for (const sn::Dim& extent : output.shape()) shape.push_back(extent.value());
    answer["outputs"].push_back({{"shape", shape}, {"samples", samples_of(output)}});
  }
  return answer;
}

Call gpt2_forward(const gpt2::Model& model, const Tensor& tokens) {
  const auto forward = sn::compile([model](const Tensor& x) { return gpt2::forward(model, x); });
  sn::eval({tokens});
  return [forward, tokens] { return Tensors{forward(tokens)}; };
}

Call gpt2_decode(const gpt2::Model& model, const Tensor& prompt, const Tensor& following) {
  return [decoder = std::make_shared<gpt2::Decoder>(model), first = prompt.to_vector<gpt2::Token>(),
          rest = following.to_vector<gpt2::Token>()] {
    Tensor logits = decoder->start(first);
    for (const gpt2::Token token : rest) {
      sn::argmax(logits).item<gpt2::Token>();
      logits = decoder->step(token);
    }
    return Tensors{logits};
  };
}

Call call_for(const Json& request) {
  const std::string name = request.at("name");
  const sn::DType dtype = request.at("dtype") == "bf16" ? sn::bf16 : sn::f32;
  const bool is_model = request.at("is_model");
  Tensors inputs;
  std::vector<sn::SymbolicDim> dims;
  for (const Json& input : request.at("inputs")) {
    const int position = static_cast<int>(inputs.size());
    const Tensor values = uniform(input.at("shape").get<std::vector<std::int64_t>>(), position + 1,
                                  input.at("low"), input.at("span"));
    inputs.push_back(sn::astype(values, is_model ? sn::i32 : dtype));
    for (const int axis : input.at("symbolic_axes")) {
      dims.emplace_back(position, axis, sn::Dim("n", 1));
    }
  }
  sn::eval(inputs);
  if (name == "gpt2_forward") return gpt2_forward(seeded_gpt2(dtype), inputs.at(0));
  if (name == "gpt2_decode") return gpt2_decode(seeded_gpt2(dtype), inputs.at(0), inputs.at(1));
  return kernel_call(name, inputs, dims);
}

/// What benchmarks/driver/check_gpt2.py compares.
Json check_gpt2(const Json& request) {
  const std::string folder = request.at("folder");
  const gpt2::Tokenizer tokenizer(folder);
  Json answer;
  for (const Json& text : request.at("texts")) {
    answer["encoded"].push_back(tokenizer.encode(text.get<std::string>()));
  }
  const gpt2::Model model = gpt2::load_model(folder);
  const std::vector<gpt2::Token> prompt = tokenizer.encode(request.at("prompt").get<std::string>());
  std::vector<gpt2::Token> tokens = prompt;
  gpt2::Decoder decoder(model);
  gpt2::generate(decoder, prompt, {.most_tokens = request.at("count")},
                 [&](gpt2::Token token) { tokens.push_back(token); });
  answer["tokens"] = tokens;
  sn::save_safetensors(request.at("logits_file").get<std::string>(),
                       {{"logits", gpt2::forward(model, sn::tensor(tokens, {1, tokens.size()}))}});
  return answer;
}

Json answer_to(const std::string& line) {
  const Json request = Json::parse(line);
  if (request.at("name") == "check_gpt2") return check_gpt2(request);
  return measure(call_for(request), request.at("seconds"));
}

Json greeting() {
  sn::set_default_device(sn::default_device());
  return {{"version", SINTER_VERSION}};
}

template <class F>
void reply(const F& answer) {
  Json message;
  try {
    message = answer();
  } catch (const std::exception& error) {
    message = {{"error", error.what()}};
  }
  std::cout << message.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n' << std::flush;
}

}  // namespace
}  // namespace bench

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    std::cerr << "This program takes its orders from benchmarks/run.py: see ./dev bench --help\n";
    return 2;
  }
  bench::reply(bench::greeting);
  for (std::string line; std::getline(std::cin, line);) {
    bench::reply([&] { return bench::answer_to(line); });
  }
}
