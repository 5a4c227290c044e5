#include "schedulers/codegen/gpu/team.h"

#include <bit>

namespace sinter::codegen::gpu {
namespace {

using schedulers::warp_threads;

constexpr int warp_rounds = std::countr_zero(unsigned{warp_threads});

class Joiner {
 public:
  Joiner(const Team& team, const Accumulator& accumulator)
      : team_(team), accumulator_(accumulator), code_(team.size.code()) {
    const Partial own = accumulator.total();
    value_ = Cell(own.value);
    has_position_ = own.position.is_defined();
    if (has_position_) position_ = Cell(own.position);
  }

  Partial run(int turn) {
    if (const auto size = Halide::Internal::as_const_int(team_.size.expr())) {
      const int rounds = std::countr_zero(static_cast<std::uint64_t>(*size));
      for (int round = 0; round < rounds; ++round) {
        if (round == warp_rounds) take_totals_of_warps(turn);
        join_with(code_.index(1 << round % warp_rounds));
      }
      return total();
    }
    const auto join_neighbours = [&](const Value& rounds) {
      code_.repeat(rounds, [&](const Value& round) { join_with(code_.index(1) << round); });
    };
    const Value rounds = log2_of(team_.size);
    join_neighbours(min(rounds, code_.index(warp_rounds)));
    code_.when(rounds > warp_rounds, [&] {
      take_totals_of_warps(turn);
      join_neighbours(rounds - warp_rounds);
    });
    return total();
  }

 private:
  Partial total() const { return {value_.get(), has_position_ ? position_.get() : Value()}; }
  void set_total(const Partial& partial) {
    value_.set(partial.value);
    if (has_position_) position_.set(partial.position);
  }

  void join_with(const Value& distance) {
    const Partial own = total();
    set_total(
        accumulator_.combine(own, {exchange(own.value, distance),
                                   has_position_ ? exchange(own.position, distance) : Value()}));
  }

  /// Neighbouring threads get the totals of the team's warps, one each.
  void take_totals_of_warps(int turn) {
    const Thread& thread = team_.thread;
    const Partial own = total();
    // In units of eight bytes, the values and then the positions.
    const int block_warps = thread.count / warp_threads;
    const int part = turn * 2 * block_warps;
    const auto value_index = [&](const Value& warp) {
      return (warp + part) * (8 / own.value.type().bytes());
    };
    const auto position_index = [&](const Value& warp) { return warp + (part + block_warps); };
    code_.when(equal(thread.index & (warp_threads - 1), 0), [&] {
      const Value warp = thread.index / warp_threads;
      code_.store(thread.shared, value_index(warp), own.value);
      if (has_position_) code_.store(thread.shared, position_index(warp), own.position);
    });
    barrier(code_);
    const Value warp = ((thread.index - team_.place) >> warp_rounds) +
                       (thread.index & ((team_.size >> warp_rounds) - 1));
    set_total({code_.load(thread.shared, own.value.type(), value_index(warp)),
               has_position_ ? code_.load(thread.shared, own.position.type(), position_index(warp))
                             : Value()});
  }

  const Team& team_;
  const Accumulator& accumulator_;
  Code& code_;
  bool has_position_ = false;
  Cell value_;
  Cell position_;
};

}  // namespace

Partial join_threads(const Team& team, const Accumulator& accumulator, int turn) {
  Code& code = team.size.code();
  // Vulkan says neither how large its subgroups are nor which threads they hold.
  if (code.dialect() == Dialect::spirv)
    return join_in_shared(team.thread, accumulator, team.size, team.place, code.index(1));
  return Joiner(team, accumulator).run(turn);
}

}  // namespace sinter::codegen::gpu
