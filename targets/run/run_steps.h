#pragma once

#include <span>

#include "graph/exchange.h"
#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "graph/value_text.h"
#include "targets/profile/step_timer.h"
#include "targets/run/call.h"
#include "targets/runtime/interpreter.h"

namespace sinter::targets {

/// Does the steps of one run on a device. They are as the runtime asks for them, but throw where
/// they fail.
class StepRunner {
 public:
  virtual ~StepRunner() = default;

  virtual void launch(const runtime::Launch& launch) = 0;
  virtual void copy(runtime::Address destination, runtime::Address source, std::uint64_t bytes) = 0;
  virtual void download(runtime::Download& download) = 0;
  virtual void multiply(const runtime::Matmul& /*matmul*/) {
    fail_internal("a plan for another device calls cuBLASLt");
  }
  /// `operands` are as `PreparedPlan::calls` lists them.
  virtual void claim(const ClaimCall& /*call*/, const std::uint64_t* /*operands*/) {
    fail_internal("a plan for another device calls a library");
  }
  virtual void start(const ir::Exchange& exchange, const void* /*source*/, void* /*destination*/) {
    fail("{}: only the cpu, cuda and reference devices exchange tensors between ranks",
         exchange.op);
  }
  virtual void await(const Await& /*step*/) {}
  /// Hands the device any work that it has held back.
  virtual void submit() {}
};

struct Untimed {
  static void reach(std::uint32_t /*step*/) {}
  static void time(const auto& work) { work(); }
};

/// The device that the runtime sees in a process: a runner, and the steps that a C library lacks.
/// `Runner` is a final `StepRunner`, so that its calls are direct.
template <class Runner, class Timer>
class ProcessDevice {
 public:
  ProcessDevice(Call& call, Runner& runner, Timer& timer)
      : call_(call), runner_(runner), timer_(timer) {}

  void reach(std::uint32_t step) { timer_.reach(step); }
  int launch(const runtime::Launch& launch) {
    return timed([&] { runner_.launch(launch); });
  }
  int multiply(const runtime::Matmul& matmul) {
    return timed([&] { runner_.multiply(matmul); });
  }
  int copy(runtime::Address destination, runtime::Address source, std::uint64_t bytes) {
    return timed([&] { runner_.copy(destination, source, bytes); });
  }
  int download(runtime::Download& download) {
    runner_.download(download);
    return 0;
  }

  int call(const std::uint64_t* values) {
    const std::uint64_t* operands = values + 1;
    std::visit(
        Overloaded{[&](const Collective& step) { timed([&] { start(step, operands); }); },
                   [&](const Await& step) { timed([&] { runner_.await(step); }); },
                   [&](const ClaimCall& step) { timed([&] { runner_.claim(step, operands); }); },
                   [&](const Print& step) { print(step, operands); },
                   [&](const Allocate& step) {
                     call_.allocate(step, static_cast<std::int64_t>(operands[0]),
                                    [&] { runner_.submit(); });
                   },
                   [&](const Release& step) { call_.release(step); },
                   [](const auto& /*others*/) { fail_internal("a program calls a plain step"); }},
        call_.plan().calls[values[0]]);
    return 0;
  }

 private:
  int timed(const auto& work) {
    timer_.time(work);
    return 0;
  }

  void start(const Collective& step, const std::uint64_t* operands) {
    runner_.start(
        {step.op, step.dtype, step.ranks, step.root, static_cast<std::int64_t>(operands[2])},
        runtime::pointer_to(operands[0]), runtime::pointer_to(operands[1]));
  }

  void print(const Print& step, const std::uint64_t* operands) {
    ir::TensorType type{step.dtype, {}};
    for (const std::uint64_t extent : std::span(operands + 1, step.extents.size()))
      type.shape.push_back(extent);
    std::vector<std::byte> elements(type.bytes().value());
    runtime::Download download{elements.data(), operands[0], elements.size()};
    runner_.download(download);
    ir::print_value(step.label, type, elements.data());
  }

  Call& call_;
  Runner& runner_;
  Timer& timer_;
};

/// Runs the body of the call's program over `frame`. Gives 0, or the status that it stopped with.
template <class Runner, class Timer = Untimed>
int run_steps(Call& call, Frame& frame, Runner& runner, Timer&& timer = {}) {
  ProcessDevice device(call, runner, timer);
  return runtime::Interpreter(device, frame.data(), frame.operand_values())
      .run(call.plan().program.body());
}

/// The same over the call's own frame, with a mark before and after each step. It waits for the
/// device.
template <class Runner>
int run_timed_steps(Call& call, Runner& runner, RunTimes& times, DeviceClock& clock) {
  StepTimer timer(times, clock, call.plan().steps);
  const int status = run_steps(call, call.frame(), runner, timer);
  timer.finish();
  return status;
}

}  // namespace sinter::targets
