#include "schedulers/codegen/order/sort_tile.h"

namespace sinter::codegen::gpu {
namespace {

/// `RunPair::split` for each of `ends`, with a warp's worth of threads for each. They look at many
/// places at once, because each look waits for memory.
std::array<Value, 2> split_together(const Thread& thread, const RunPair& pair,
                                    const std::array<Value, 2>& ends, const Value& width_bits) {
  constexpr int probes = schedulers::warp_threads;
  constexpr int probe_bits = 5;
  Code& code = width_bits.code();
  const Value side = (thread.index >> probe_bits) & 1;
  const Value done = select(equal(side, 0), ends[0], ends[1]);
  const Value is_searching = thread.index < 2 * probes;
  const Cell low(pair.least_taken(done));
  const Cell high(pair.most_taken(done));
  code.repeat(width_bits / probe_bits + 1, [&](const Value&) {
    const Value from = low.get();
    const Value step = (high.get() - from + (probes - 1)) >> probe_bits;
    code.when(is_searching, [&] {
      const Value probe = from + (thread.index & (probes - 1)) * step;
      const Cell is_taken(narrow_index(code.index(0)));
      code.when(probe < high.get(),
                [&] { is_taken.set(narrow_index(pair.is_taken(probe, done))); });
      store_shared(thread, thread.index, is_taken.get());
    });
    barrier(code);
    code.when(is_searching, [&] {
      const Value passed = first_failing(
          code.index(0), code.index(probes), code.index(probe_bits + 1), [&](const Value& probe) {
            return load_shared(thread, Halide::Int(32), side * probes + probe) > 0;
          });
      low.set(select(passed > 0, from + (passed - 1) * step + 1, from));
      high.set(min(high.get(), from + passed * step));
    });
    barrier(code);
  });
  code.when(is_searching & equal(thread.index & (probes - 1), 0),
            [&] { store_shared(thread, side, low.get()); });
  barrier(code);
  const std::array found{load_shared(thread, Halide::Int(64), code.index(0)),
                         load_shared(thread, Halide::Int(64), code.index(1))};
  barrier(code);
  return found;
}

}  // namespace

void emit(const KernelContext& context, const schedulers::gpu::SortRuns& schedule,
          const Thread& thread) {
  const Sort sort(context);
  Code& code = sort.code;
  const SortTile tile(sort, thread, schedule.share);
  const Value run = narrow_index(sort.run);
  const Value run_bits = log2_of(run);
  // Either a row has several tiles, or a tile may have several rows.
  const Value pieces = ceil_divide(sort.length, sort.run);
  const Value first_run = (thread.block * (schedule.share * thread.count)) >> log2_of(sort.run);
  const Value first_row = first_run / pieces;
  const Value start = (first_run - first_row * pieces) * sort.run;
  const Value rows_left = narrow_index(min(sort.rows - first_row, code.index(thread.count)));
  const Value size = min(sort.length - start, sort.run);
  const auto locate = [&](const Value& position, const Value& limit) -> SortTile::Target {
    const Value row = position >> run_bits;
    const Value place = position & (run - 1);
    return {first_row + convert(row, Halide::Int(64)), start + convert(place, Halide::Int(64)),
            (row < rows_left) & (place < narrow_index(limit))};
  };

  const Value greatest(code, sort.bits_type.max());
  tile.fill([&](const Value& position) {
    const auto [row, place, is_inside] = locate(position, size);
    const Value bits =
        select(is_inside,
               code.load(sort.operand, sort.bits_type,
                         select(is_inside, row * sort.length + place, code.index(0))),
               sort.bits_with(greatest));
    return tile.word_for(bits, place);
  });
  tile.sort_own();
  const Value share = code.index(schedule.share);
  code.repeat(log2_of(sort.run) - log2_of(share), [&](const Value& round) {
    const Value width = narrow_index(share << round);
    const Value done = tile.own() & (2 * width - 1);
    const Value left = tile.own() - done;
    tile.merge({.left = left, .left_length = width, .right = left + width, .right_length = width},
               done, log2_of(width) + 1);
  });
  tile.write(code.index(0),
             [&](const Value& position) { return locate(position, min(size, sort.count)); });
}

void emit(const KernelContext& context, const schedulers::gpu::SortMerge& schedule,
          const Thread& thread) {
  const Sort sort(context);
  Code& code = sort.code;
  const SortTile tile(sort, thread, schedule.share);
  const Value piece = code.index(schedule.share * thread.count);
  const Value pieces = ceil_divide(sort.length, piece);
  const Value row = thread.block / pieces;
  const Value first = (thread.block - row * pieces) * piece;
  const Value width = piece << sort.pass;
  const auto word_at = [&](const Value& index) {
    return code.load(sort.work, sort.word_type, index);
  };
  RunPair pair = pair_around(first, width, sort.work_row(row, sort.pass), sort.length, sort.count);
  pair.key_at = [&](const Value& index) { return tile.keyed(word_at(index)).key; };
  const Value done = first & (2 * width - 1);
  const Value end = min(min(pair.left_length + pair.right_length, sort.count), done + piece);
  code.when(done < end, [&] {
    const auto [before, through] =
        split_together(thread, pair, {done, end}, log2_of(piece) + sort.pass);
    const Value size = narrow_index(end - done);
    const Value from_left = narrow_index(through - before);
    const Value left = pair.left + before;
    const Value right = pair.right + done - through;
    tile.fill([&](const Value& position) {
      const Value inside = min(position, size - 1);
      return word_at(select(inside < from_left, left, right) + convert(inside, Halide::Int(64)));
    });
    tile.merge({.left = size.constant(0),
                .left_length = from_left,
                .right = from_left,
                .right_length = size - from_left},
               min(tile.own(), size), log2_of(piece) + 1);
    tile.write(sort.pass + 1, [&](const Value& position) -> SortTile::Target {
      return {row, first + convert(position, Halide::Int(64)), position < size};
    });
  });
}

}  // namespace sinter::codegen::gpu
