#pragma once

#include <span>

#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "targets/run/prepared_plan.h"

namespace sinter::targets {

/// A runner that has no `run` for collectives refuses them.
template <class Runner, class Step>
void run_step(Runner& runner, const Step& step) {
  if constexpr (std::is_same_v<Step, PreparedCollective> && !requires { runner.run(step); }) {
    fail("{}: only the cpu, cuda and reference devices exchange tensors between ranks",
         step.exchange.op);
  } else if constexpr (std::is_same_v<Step, PreparedClaim> && !requires { runner.run(step); }) {
    fail_internal("a plan for another device calls cuDNN");
  } else if constexpr (!std::is_same_v<Step, Await> || requires { runner.run(step); }) {
    runner.run(step);
  }
}

/// Follows the loops and branches of `steps`, and hands every other step to `runner.run`.
/// `runner.is_true(condition)` reads a byte of the device's memory. Nothing more is run once
/// `runner.has_failed()`. It recurses as deep as loops nest.
template <class Runner>
void run_steps(std::span<const PreparedStep> steps, const ir::Bindings& bindings, Frame& frame,
               Runner& runner) {
  const auto take = [&](int count) {
    const std::span<const PreparedStep> taken = steps.first(count);
    steps = steps.subspan(count);
    return taken;
  };
  const Overloaded run{
      [&](const PreparedRepeat& repeat) {
        const std::span<const PreparedStep> body = take(repeat.steps);
        ir::Bindings at_step;
        for (std::int64_t i = 0; i < frame.integer(repeat.times) && !runner.has_failed(); ++i) {
          at_step = bindings;
          at_step.bind(repeat.counter, i);
          for (const Expression& expression : repeat.expressions) {
            frame.set(expression.slot,
                      static_cast<std::uint64_t>(at_step.evaluate(expression.dim)));
          }
          run_steps(body, bindings, frame, runner);
        }
      },
      [&](const PreparedWhile& loop) {
        const std::span<const PreparedStep> body = take(loop.steps);
        while (runner.is_true(loop.condition) && !runner.has_failed()) {
          run_steps(body, bindings, frame, runner);
        }
      },
      [&](const PreparedBranch& branch) {
        const std::span<const PreparedStep> then = take(branch.then_steps);
        const std::span<const PreparedStep> otherwise = take(branch.otherwise_steps);
        run_steps(runner.is_true(branch.condition) ? then : otherwise, bindings, frame, runner);
      },
      [&](const auto& step) { run_step(runner, step); }};
  while (!steps.empty() && !runner.has_failed()) std::visit(run, take(1).front());
}

}  // namespace sinter::targets
