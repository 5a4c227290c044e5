#include "schedulers/codegen/driver/parts.h"

namespace sinter::codegen::driver {
namespace {

using Kind = Instruction::Kind;

/// The words of a job that threads share. Each worker's seat follows, on a cache line of its own.
enum JobWord : std::uint8_t { launch_word, workers_word, least_chunk_word };
/// A seat holds the tasks of one worker's share that no one has begun.
enum SeatWord : std::uint8_t { next_word, end_word };
constexpr int line_words = 8;

Value seat_of(const Value& job, const Value& worker) {
  return job + (worker + 1) * (line_words * word_bytes);
}

void run_tasks(Routine& code, const Value& launch, const Value& worker, const Value& begin,
               const Value& end) {
  const Value scratch = code.word(launch, 4) + worker * code.word(launch, 3);
  code.call_internal(
      "kernel", {code.word(launch, 0), launch + launch_operands * word_bytes, scratch, begin, end});
}

/// Chunks halve: calls are few, and the last ones are short.
void drain_seat(Routine& code, const std::vector<Value>& given) {
  const Value& job = given[0];
  const Value& seat = given[1];
  const Value end = code.word(seat, end_word);
  const auto claim = [&](const Value& count) {
    return code.call_internal(support::fetch_add, {as_pointer(seat), count}, word_type());
  };
  const Cell seen(claim(code.index(0)));
  code.loop([&] {
    code.leave_if(seen.get() >= end, code.index(0));
    const Value count = max((end - seen.get() + 1) >> 1, code.word(job, least_chunk_word));
    const Value begin = claim(count);
    code.leave_if(begin >= end, code.index(0));
    run_tasks(code, code.word(job, launch_word), given[2], begin, min(begin + count, end));
    seen.set(claim(code.index(0)));
  });
}

/// A worker's own share comes first, so that it meets the same data from one kernel to the next.
void work(Routine& code, const std::vector<Value>& given) {
  const Value& job = given[0];
  const Value& worker = given[1];
  const Value workers = code.word(job, workers_word);
  code.leave_if((worker < 0) | (worker >= workers), Failure::hook_failed);
  code.repeat(workers, [&](const Value& turn) {
    code.call_internal("drain", {job, seat_of(job, (worker + turn) % workers), worker});
  });
}

void share(const Step& step, const Source& source, const Value& workers) {
  Routine& code = step.code;
  const Value job = code.stack((source.workers + 1) * line_words);
  const Value each = step[1] / workers;
  const Value extra = step[1] % workers;
  code.set_word(job, launch_word, step.operands);
  code.set_word(job, workers_word, workers);
  code.set_word(job, least_chunk_word, max(each >> 4, code.index(1)));
  code.repeat(workers, [&](const Value& worker) {
    const auto start = [&](const Value& number) { return number * each + min(number, extra); };
    code.set_word(seat_of(job, worker), next_word, start(worker));
    code.set_word(seat_of(job, worker), end_word, start(worker + 1));
  });
  const Value status =
      code.call_internal(support::call_hook, {as_pointer(step.slot(Slot::user)), as_int(workers),
                                              as_pointer(code.address_of(source.internal("work"))),
                                              as_pointer(job), as_pointer(step.slot(Slot::hook))});
  code.leave_if(~equal(status, 0), Failure::hook_failed);
  code.repeat(workers, [&](const Value& worker) {
    const Value seat = seat_of(job, worker);
    code.leave_if(code.word(seat, next_word) < code.word(seat, end_word), Failure::hook_failed);
  });
}

void launch_tasks(const Step& step, const Source& source) {
  Routine& code = step.code;
  const Value tasks = step[1];
  Value is_alone = tasks > 0;
  if (source.workers > 1) {
    const Value grain = max(step[2], code.index(1));
    const Value is_shared = ~equal(step.slot(Slot::hook), 0) & ((tasks >> 1) >= grain);
    code.when(is_shared,
              [&] { share(step, source, min(tasks / grain, code.index(source.workers))); });
    is_alone = is_alone & ~is_shared;
  }
  code.when(is_alone, [&] { run_tasks(code, step.operands, code.index(0), code.index(0), tasks); });
}

}  // namespace

void define_cpu_routines(Routines& routines) {
  const Source& source = routines.source();
  routines.define_internal("kernel", 5, [&](Routine& code, const std::vector<Value>& given) {
    for (std::size_t i = 0; i < source.kernels.size(); ++i) {
      code.when(equal(given[0], i), [&] {
        code.leave(code.call(source.kernels[i].symbol,
                             {as_pointer(given[1]), given[2], given[3], given[4]}));
      });
    }
  });
  if (source.workers == 1) return;
  routines.define_internal("drain", 3, drain_seat);
  routines.define_internal("work", {pointer_type(), int_type()}, work);
}

void cpu_step(const Step& step, const Source& source) {
  Routine& code = step.code;
  step.on(Kind::launch, [&] { launch_tasks(step, source); });
  for (const Kind kind : {Kind::copy, Kind::upload}) {
    step.on(kind, [&] {
      code.call("memcpy", {as_pointer(step[0]), as_pointer(step[1]), code.as_size(step[2])},
                pointer_type());
    });
  }
  step.on(Kind::clear, [&] {
    code.call("memset", {as_pointer(step[0]), code.integer(0), code.as_size(step[1])},
              pointer_type());
  });
}

}  // namespace sinter::codegen::driver
