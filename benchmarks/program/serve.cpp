#include "serve.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>

#include "data.h"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;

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

std::int64_t bytes_of(const Tensors& tensors) {
  std::int64_t bytes = 0;
  for (const Tensor& each : tensors) bytes += each.elements().value() * size_of(each.dtype());
  return bytes;
}

void add_profile(Json& answer, const Work& work, double seconds) {
  {
    // Under a profiler, plans are made again.
    const sn::Profiler warming;
    finished(work.first ? work.first : work.call);
  }
  // The fastest call was disturbed the least.
  sn::Profile profile;
  const auto total = [](const sn::Profile& one) {
    return one.forward_seconds + one.backward_seconds;
  };
  const Clock::time_point start = Clock::now();
  for (int call = 0; call < 3 || seconds_since(start) < seconds; ++call) {
    sn::Profiler profiler;
    finished(work.call);
    if (sn::Profile next = profiler.stop(); call == 0 || total(next) < total(profile))
      profile = std::move(next);
  }
  answer["profile"] = to_string(profile, 60);
  answer["kernel_times"] = Json::array();
  for (const sn::KernelTime& kernel : profile.kernels) {
    if (kernel.calls == 0) continue;
    answer["kernel_times"].push_back({{"name", kernel.name},
                                      {"scope", kernel.scope},
                                      {"schedule", kernel.schedule},
                                      {"launches", kernel.calls},
                                      {"us", 1e6 * kernel.seconds / kernel.calls},
                                      {"bytes", kernel.bytes / kernel.calls},
                                      {"operations", kernel.operations / kernel.calls}});
  }
}

Tensor values_for(const Json& input, const sn::Shape& shape, int seed) {
  const Tensor values = uniform(shape, seed, input.at("low"), input.at("span"), input.at("bits"));
  const double diagonal = input.at("diagonal");
  return diagonal == 0 ? values : values + diagonal * sn::eye(values.shape(-1));
}

Inputs inputs_for(const Json& request) {
  Inputs inputs{.tensors = {}, .is_lazy = request.at("variant") == "lazy"};
  for (const Json& input : request.at("inputs")) {
    const int position = static_cast<int>(inputs.tensors.size());
    const sn::Shape shape = input.at("shape").get<std::vector<std::int64_t>>();
    sn::DType dtype = input.at("is_index") ? sn::i32 : dtype_of(request);
    if (!input.at("dtype").is_null()) dtype = dtype_of(input);
    if (request.at("is_model")) {
      inputs.tensors.push_back(
          host_uniform(shape, position + 1, input.at("low"), input.at("span"), dtype));
    } else {
      const Tensor values = values_for(input, shape, position + 1);
      inputs.tensors.push_back(dtype == sn::boolean ? values >= 1 : sn::astype(values, dtype));
    }
    for (const int axis : input.at("symbolic_axes"))
      inputs.dims.emplace_back(position, axis, sn::Dim("n" + to_string(shape[axis]), 1));
  }
  sn::eval(inputs.tensors);
  sn::synchronize();
  return inputs;
}

/// In step with `measure` in benchmarks/peers/serve.py, which gives the reasons.
Json measure(const Json& request, const Workloads& workloads, Work& work) {
  work = {};
  const Inputs inputs = inputs_for(request);
  Json answer{{"idle_bytes", resident_bytes("VmRSS")}};
  const Clock::time_point start = Clock::now();
  work = workloads.load(request, inputs);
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
  answer["bytes"] = bytes_of(inputs.tensors) + bytes_of(outputs);
  answer["outputs"] = described(std::exchange(outputs, {}));
  if (request.at("is_model") && sn::default_device() != sn::Device::cpu()) {
    sn::release_memory();
    for (int call = 0; call < 2; ++call) finished(work.call);
    answer["device_bytes"] = sn::memory_info().active_bytes + sn::memory_info().cached_bytes;
  }
  if (request.at("profile")) add_profile(answer, work, request.at("seconds"));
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

sn::DType dtype_of(const Json& holder) {
  for (const sn::DType dtype : {sn::f32, sn::f64, sn::f16, sn::bf16, sn::boolean, sn::i8, sn::i16,
                                sn::i32, sn::i64, sn::u8, sn::u16, sn::u32, sn::u64}) {
    if (holder.at("dtype") == to_string(dtype)) return dtype;
  }
  throw sn::Error("no input can be made of the dtype " + holder.at("dtype").dump());
}

int serve(int argument_count, const Workloads& workloads) {
  if (argument_count > 1) {
    std::cerr << "This program takes its orders from benchmarks/run.py: see ./dev bench --help\n";
    return 2;
  }
  reply(greeting);
  // That of the last case, which may be timed again.
  Work work;
  for (std::string line; std::getline(std::cin, line);) {
    reply([&] {
      const Json request = Json::parse(line);
      if (request.contains("time_seconds")) return median_us(work.call, request.at("time_seconds"));
      return request.contains("inputs") ? measure(request, workloads, work)
                                        : workloads.answer(request);
    });
  }
  return 0;
}

}  // namespace bench
