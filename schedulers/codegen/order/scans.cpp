#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/order/gpu_tile.h"
#include "schedulers/rules/in_order.h"

namespace sinter::codegen {
namespace {

/// One part of a line of a running reduction. A step takes many terms, whose running totals the
/// template works out among themselves, and brings in the total of the steps before it.
class ScanPart {
 public:
  ScanPart(const KernelContext& context, const Point& line, const Value& part)
      : context_(context),
        running_(schedulers::find_running(context.kernel)),
        before_(context.code, context.kernel, running_, 1),
        line_(line),
        is_first_(equal(part, 0)) {
    const passes::Instruction& running = context.kernel[running_];
    const bool has_parts = schedulers::has_parts(running);
    const Value& extent = context.extent(axis());
    longest = has_parts ? min(context.scalars[running.argument], extent) : extent;
    first = part * longest;
    length = min(extent - first, longest);
    before_.reset();
    identity = before_.total().value;
    if (!has_parts) return;
    before_.add({Evaluator(context, line.with(axis(), first)).value(running.operands[1])}, {});
    before_.flush();
  }

  int axis() const { return context_.kernel.outer_axes; }
  Value terms(Evaluator& step) const {
    return convert(step.vector(context_.kernel[running_].operands[0]), identity.type());
  }
  Value combine(const Value& later, const Value& earlier) const {
    return before_.combine({later}, {spread(earlier, later.lanes())}).value;
  }
  /// Stores what follows from the running totals `within` a step, whose terms come to `total`.
  void finish_step(Evaluator& step, const Value& within, const Value& total) const {
    step.bind(running_, before_.result({combine(within, before_.so_far().value)}));
    step.store(passes::Store::Level::inner);
    before_.add({total}, {});
  }
  void flush() const { before_.flush(); }
  void finish(const Value& is_writer) const {
    context_.code.when(both(is_first_, is_writer),
                       [&] { Evaluator(context_, line_).store(passes::Store::Level::outer); });
  }

  Value longest;
  Value first;
  Value length;
  Value identity;

 private:
  const KernelContext& context_;
  ValueId running_;
  Accumulator before_;
  Point line_;
  Value is_first_;
};

Value scan_lanes(const ScanPart& part, Value terms, const Value& nothing) {
  const int lanes = terms.lanes();
  for (int distance = 1; distance < lanes; distance *= 2) {
    std::vector<int> earlier(lanes);
    for (int lane = 0; lane < lanes; ++lane) earlier[lane] = lanes + lane - distance;
    terms = part.combine(terms, shuffle({nothing, terms}, earlier));
  }
  return terms;
}

}  // namespace

void cpu::emit(const KernelContext& context, const schedulers::cpu::Scan& schedule,
               const Call& call) {
  Code& code = context.code;
  const int lanes = schedule.lanes;
  std::vector<Value> extents(context.scalars.begin(),
                             context.scalars.begin() + context.kernel.outer_axes);
  extents.push_back(context[schedule.parts]);
  const Odometer odometer(extents, std::vector(extents.size(), code.index(1)), call.first_task);
  code.repeat_long(call.end_task - call.first_task, [&](const Value&) {
    const Point line{odometer.positions()};
    const ScanPart part(context, line, line.axes.back());
    // Zeros that LLVM can see are shifted in by an instruction which on AMD's processors waits for
    // its own last result.
    const Value nothing =
        spread(select(call.first_task < 0, part.identity.constant(1), part.identity), lanes);
    code.in_pieces(part.length, std::int64_t{steps_between_flushes} * lanes,
                   [&](const Value& start, const Value& size) {
                     for_each_vector(line.with(part.axis(), part.first + start), part.axis(), size,
                                     lanes, [&](const Point& vector, const Value&) {
                                       Evaluator step(context, vector);
                                       const Value within =
                                           scan_lanes(part, part.terms(step), nothing);
                                       part.finish_step(step, within, lanes_of(within, lanes - 1));
                                     });
                     part.flush();
                   });
    part.finish({});
    odometer.advance(line.axes);
  });
}

// Terms are read and written a team apart, as memory likes. In between they pass through shared
// memory, so that each thread runs through neighbouring ones.
void gpu::emit(const KernelContext& context, const schedulers::gpu::Scan& schedule,
               const Thread& thread) {
  Code& code = context.code;
  const int lanes = schedule.lanes;
  const Value& team = context[schedule.team];
  const Value place = thread.index & (team - 1);
  std::vector<Value> counts(context.scalars.begin(),
                            context.scalars.begin() + context.kernel.outer_axes);
  counts.push_back(context[schedule.parts]);
  const Value number = (thread.block * thread.count + thread.index) >> log2_of(team);
  const Value is_active = number < product_of(counts);
  // Spare threads go along, because all must reach the barriers.
  const Point line = outer_point(context, min(number, product_of(counts) - 1), counts);
  const ScanPart part(context, line, line.axes.back());
  const Value length = select(is_active, part.length, code.index(0));

  const SkewedTile tile{thread, part.identity.type()};
  const int terms = lanes * thread.count;
  const Value own = narrow_index(thread.index) * lanes;
  const Value apart = narrow_index((thread.index - place) * lanes + place);
  code.repeat(ceil_divide(part.longest, team * lanes), [&](const Value& turn) {
    const Value offset = turn * team * lanes + place;
    const Value left = narrow_index(max(min(length - offset, code.index(terms)), code.index(0)));
    Evaluator step(context,
                   line.vector(part.axis(), part.first + offset, lanes,
                               ramp(left.constant(0), narrow_index(team), lanes) < left, team));
    const Value loaded = part.terms(step);
    for (int lane = 0; lane < lanes; ++lane)
      tile.set(apart + narrow_index(team) * lane, lanes_of(loaded, lane));
    barrier(code);
    std::vector<Value> running{tile.get(own)};
    for (int lane = 1; lane < lanes; ++lane)
      running.push_back(part.combine(tile.get(own + lane), running.back()));
    const auto [before, total] =
        scan_team(thread, team, terms + terms / schedulers::gpu::shared_banks,
                  {part.identity, std::bind_front(&ScanPart::combine, &part)}, running.back());
    for (int lane = 0; lane < lanes; ++lane)
      tile.set(own + lane, part.combine(running[lane], before));
    barrier(code);
    std::vector<Expr> within;
    within.reserve(lanes);
    for (int lane = 0; lane < lanes; ++lane)
      within.push_back(tile.get(apart + narrow_index(team) * lane).expr());
    part.finish_step(step, code.let(Halide::Internal::Shuffle::make_concat(within)), total);
    part.flush();
  });
  part.finish(is_active & equal(place, 0));
}

}  // namespace sinter::codegen
