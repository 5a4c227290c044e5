// Sinter's side of the benchmarks. It answers the requests that benchmarks/driver/engine.py
// describes, on the device that SINTER_DEVICE names.

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "data.h"
#include "examples/gpt2/decoder.h"
#include "kernels.h"
#include "models.h"

namespace bench {
namespace {

using Json = nlohmann::json;
using Clock = std::chrono::steady_clock;
using sn::Tensor;
using Tensors = std::vector<Tensor>;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

std::int64_t resident_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    std::int64_t kilobytes = 0;
    if (word == field + ":" && status >> kilobytes) return 1024 * kilobytes;
  }
  throw sn::Error("/proc/self/status has no " + field);
}

Tensors finished(const Call& call) {
  Tensors outputs = call();
  sn::eval(outputs);
  return outputs;
}

Json described(const Tensors& outputs) {
  Json all;
  for (const Tensor& output : outputs) {
    Json shape = Json::array();
    for (const sn::Dim& extent : output.shape()) shape.push_back(extent.value());
    all.push_back({{"shape", shape}, {"samples", samples_of(output)}});
  }
  return all;
}

std::string profile_of(const Work& work, double seconds) {
  {
    // Under a profiler, plans are made again.
    const sn::Profiler warming;
    finished(work.first ? work.first : work.call);
  }
  sn::Profiler profiler;
  const Clock::time_point start = Clock::now();
  int calls = 0;
  for (; calls == 0 || seconds_since(start) < seconds; ++calls) finished(work.call);
  return "Over " + std::to_string(calls) + " calls:\n" + to_string(profiler.stop(), 60);
}

struct Inputs {
  Tensors tensors;
  std::vector<sn::SymbolicDim> dims;
};

sn::DType dtype_of(const Json& request) {
  return request.at("dtype") == "bf16" ? sn::bf16 : sn::f32;
}

Inputs inputs_for(const Json& request) {
  Inputs inputs;
  for (const Json& input : request.at("inputs")) {
    const int position = static_cast<int>(inputs.tensors.size());
    const sn::Shape shape = input.at("shape").get<std::vector<std::int64_t>>();
    const sn::DType dtype = input.at("is_index") ? sn::i32 : dtype_of(request);
    const double low = input.at("low");
    const double span = input.at("span");
    inputs.tensors.push_back(request.at("is_model")
                                 ? host_uniform(shape, position + 1, low, span, dtype)
                                 : sn::astype(uniform(shape, position + 1, low, span), dtype));
    for (const int axis : input.at("symbolic_axes")) {
      inputs.dims.emplace_back(position, axis, sn::Dim("n", 1));
    }
  }
  sn::eval(inputs.tensors);
  sn::synchronize();
  return inputs;
}

Work work_for(const Json& request, const Inputs& inputs) {
  const std::string name = request.at("name");
  const std::string variant = request.at("variant");
  if (request.at("is_model")) {
    return load_model({name, variant, request.at("folder").get<std::string>(), dtype_of(request)},
                      inputs.tensors);
  }
  if (variant == "lazy") return {lazy_tiny_chain(inputs.tensors.at(0))};
  return {kernel_call(name, inputs.tensors, inputs.dims)};
}

/// In step with `measure` in benchmarks/peers/serve.py, which gives the reasons.
Json measure(const Json& request, Work& work) {
  work = {};
  const Inputs inputs = inputs_for(request);
  Json answer{{"idle_bytes", resident_bytes("VmRSS")}};
  const Clock::time_point start = Clock::now();
  work = work_for(request, inputs);
  finished(work.first ? work.first : work.call);
  answer["first_result_s"] = seconds_since(start);
  if (request.contains("tune_seconds")) {
    const sn::TuneReport report =
        sn::tune([&] { finished(work.call); }, {.seconds = request.at("tune_seconds")});
    if (!report.faults.empty()) throw sn::Error(report.faults[0]);
    answer["profile"] = to_string(report, 10);
  }
  if (request.at("first_only")) return answer;
  finished(work.call);
  answer["peak_bytes"] = resident_bytes("VmHWM");

  const std::int64_t launched = sn::stats().kernels_launched;
  Tensors outputs = finished(work.call);
  answer["kernels"] = sn::stats().kernels_launched - launched;
  answer["outputs"] = described(std::exchange(outputs, {}));
  if (request.at("is_model") && sn::default_device() != sn::Device::cpu()) {
    sn::release_memory();
    for (int call = 0; call < 2; ++call) finished(work.call);
    answer["device_bytes"] = sn::memory_info().active_bytes + sn::memory_info().cached_bytes;
  }
  if (request.at("profile")) answer["profile"] = profile_of(work, request.at("seconds"));
  return answer;
}

Json median_us(const Call& call, double seconds) {
  std::vector<double> times;
  const Clock::time_point timing = Clock::now();
  while (times.empty() || seconds_since(timing) < seconds) {
    const Clock::time_point start = Clock::now();
    finished(call);
    times.push_back(seconds_since(start));
  }
  std::sort(times.begin(), times.end());
  return {{"median_us", 1e6 * (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2}};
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

/// `work` is that of the last case, which may be timed again.
Json answer_to(const std::string& line, Work& work) {
  const Json request = Json::parse(line);
  if (request.contains("time_seconds")) return median_us(work.call, request.at("time_seconds"));
  if (request.at("name") == "check_gpt2") return check_gpt2(request);
  return measure(request, work);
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
  bench::Work work;
  for (std::string line; std::getline(std::cin, line);) {
    bench::reply([&] { return bench::answer_to(line, work); });
  }
}
