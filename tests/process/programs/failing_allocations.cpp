// Makes each allocation of some pieces of work fail in turn, and checks that the same work then
// gives the right result. It is a program of its own because it replaces `operator new`.

#include <sinter/compile.h>
#include <sinter/derivatives.h>
#include <sinter/error.h>
#include <sinter/memory.h>
#include <sinter/ops.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <new>
#include <string>
#include <utility>
#include <vector>

namespace {

namespace sn = sinter;
using sn::Tensor;
using Floats = std::vector<float>;

struct Shortage {
  std::int64_t allocations_before = -1;
  bool lasts = false;  ///< Later allocations fail too.
  bool has_begun = false;
};
constinit thread_local Shortage shortage;

void check(bool holds, const std::string& claim) {
  if (!holds) throw std::logic_error("expected that " + claim);
}

/// Runs `work` while memory runs out, and tells whether it got to its end.
using Attempt = std::function<bool(const std::function<void()>& work)>;

void record_and_drop(const Attempt& attempt) {
  const Tensor x = sn::tensor(Floats{1, 2});
  attempt([&] {
    Tensor y = x;
    for (int i = 0; i < 6; ++i) y = x + sn::concatenate({y, x, y})[sn::Slice{0, 2}];
  });
  check(x.to_vector<float>() == Floats{1, 2}, "an operand is as it was");
}

void evaluate_several(const Attempt& attempt) {
  const Tensor x = sn::tensor(Floats{1, 2});
  const Tensor twice = x + x;
  const Tensor total = sn::sum(twice * x);
  attempt([&] { sn::eval({twice, total}); });
  check(twice.to_vector<float>() == Floats{2, 4} && total.item<float>() == 10,
        "tensors keep their meaning");
}

void update_in_place(const Attempt& attempt) {
  Tensor counts = sn::tensor(Floats{0, 5});
  counts = sn::scatter_add(counts, sn::tensor({1}), 1, 0);
  const Tensor next = counts + 1;
  attempt([&] { sn::eval({counts, next}); });
  check(counts.to_vector<float>() == Floats{0, 6} && next.to_vector<float>() == Floats{1, 7},
        "an update is made once");
}

void differentiate(const Attempt& attempt) {
  const Tensor x = sn::tensor(Floats{1, 2});
  const auto slope = sn::grad([](const Tensor& v) {
    const Tensor squares = v * v;
    sn::eval({squares});
    return sn::sum(squares);
  });
  attempt([&] { slope(x); });
  check(slope(x).to_vector<float>() == Floats{2, 4}, "a gradient can be taken");
}

void trace_and_call_with_state(const Attempt& attempt) {
  Tensor shared = sn::tensor(0.0F);
  Tensor own = sn::tensor(Floats{0});
  const Tensor alias = shared;
  const auto step = sn::compile(
      [&] {
        shared = shared + 1;
        own = own + 1;
        return own * 2;
      },
      {.state = sn::State(shared, own)});
  const bool has_finished = attempt([&] { step(); });
  const float before = own.item<float>();
  check(before == 1 || (before == 0 && !has_finished), "state is a step ahead at most");
  check(shared.item<float>() <= 1 && alias.item<float>() == 0, "shared state can be read");
  check(step().item<float>() == 2 * (before + 1), "the function can be called");
}

/// Each shape is new, and so is planned. That allocates too often for each one to be tried.
void plan(const Attempt& attempt) {
  static int rows = 1;
  ++rows;
  const Tensor x = sn::tensor(Floats(std::size_t{2} * rows, 1), {rows, 2});
  const Tensor sums = sn::sum(x + x, {1});
  attempt([&] { sn::eval({sums}); });
  check(sums.to_vector<float>() == Floats(rows, 4), "the graph can be planned");
}

/// Gives the number of failures.
std::int64_t sweep(void (*scenario)(const Attempt&), bool lasts) {
  bool has_failed = true;
  std::int64_t failures = -1;
  for (std::int64_t before = 0; has_failed; before += scenario == plan ? 7 : 1) {
    ++failures;
    scenario([&](const std::function<void()>& work) {
      bool has_finished = false;
      shortage = {before, lasts};
      try {
        work();
        has_finished = true;
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is what was asked for.
      } catch (const sn::Error& error) {
        shortage.lasts = false;
        check(std::string(error.what()).find("out of host memory") != std::string::npos,
              std::string("the cause is named in: ") + error.what());
      }
      has_failed = std::exchange(shortage, {}).has_begun;
      check(has_failed || has_finished, "work fails only for want of memory");
      return has_finished;
    });
  }
  return failures;
}

}  // namespace

void* operator new(std::size_t bytes) {
  if (shortage.allocations_before-- == 0) {
    shortage.has_begun = true;
    throw std::bad_alloc();
  }
  void* address = shortage.has_begun && shortage.lasts ? nullptr : std::malloc(bytes);
  if (address == nullptr) throw std::bad_alloc();
  return address;
}
// A sanitizer brings its own, whose blocks the `delete` below could not free.
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return operator new(bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* address, const std::nothrow_t& /*tag*/) noexcept {
  std::free(address);
}
void operator delete(void* address) noexcept {
  std::free(address);
}
void operator delete(void* address, std::size_t /*bytes*/) noexcept {
  std::free(address);
}

int main() try {
  for (const auto scenario : {record_and_drop, evaluate_several, update_in_place, differentiate,
                              trace_and_call_with_state, plan}) {
    for (const bool lasts : {false, true}) {
      check(sweep(scenario, lasts) > 10, "the library allocates through this program");
    }
  }
  check(sn::memory_info().active_bytes == 0, "no tensor is left");
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
