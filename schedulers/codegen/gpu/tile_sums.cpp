#include "schedulers/codegen/gpu/tile_sums.h"

namespace sinter::codegen::gpu {
namespace {

using schedulers::gpu_block_threads;
using Tiling = schedulers::GpuTiling;

/// The length of a thread's runs along a side of `extent`, and how many it has.
int run_of(int extent) {
  return std::min(extent / Tiling::side, Tiling::lanes);
}
int runs_of(int extent) {
  return extent / Tiling::side / run_of(extent);
}

}  // namespace

TileSums::TileSums(Code& code, const Thread& thread, const Terms& terms, int rows, int columns,
                   int panel_depth)
    : code_(code),
      thread_(thread),
      terms_(terms),
      element_(terms.element()),
      rows_(rows),
      columns_(columns),
      depth_(panel_depth),
      across_(thread.index & (Tiling::side - 1)),
      down_(thread.index >> std::countr_zero<unsigned>(Tiling::side)),
      sums_(rows / Tiling::side) {
  const Value zero = spread(Value(code_, Halide::Internal::make_zero(element_)), column_run());
  for (std::vector<Cell>& row : sums_) {
    for (int run = 0; run < runs_of(columns_); ++run) row.emplace_back(zero);
  }
}

int TileSums::column_run() const {
  return run_of(columns_);
}

Value TileSums::first_column(int number) const {
  return (across_ + number * Tiling::side) * run_of(columns_);
}

Value TileSums::row(const Value& number) const {
  const int run = run_of(rows_);
  return (number & -run) * Tiling::side + down_ * run + (number & (run - 1));
}

int TileSums::turns_of(const Read& read) const {
  return std::max(read.panel.width * depth_ / Tiling::lanes / gpu_block_threads, 1);
}

std::pair<Value, Value> TileSums::place_in(const Read& read, int turn) const {
  // With fewer vectors than threads, several move each.
  const Value element = ((thread_.index + turn * gpu_block_threads) * Tiling::lanes) &
                        (read.panel.width * depth_ - 1);
  const int line = read.operand.is_along_depth ? depth_ : read.panel.width;
  const Value along = element & (line - 1);
  const Value other = element >> std::countr_zero<unsigned>(line);
  return read.operand.is_along_depth ? std::pair(along, other) : std::pair(other, along);
}

std::vector<Value> TileSums::fetch(const Read& read, const Value& first) const {
  std::vector<Value> vectors;
  for (int turn = 0; turn < turns_of(read); ++turn) {
    const auto [step, place] = place_in(read, turn);
    vectors.push_back(read.operand.read(first + step, place, turn));
  }
  return vectors;
}

void TileSums::put(const Read& read, const std::vector<Value>& vectors) const {
  for (int turn = 0; turn < turns_of(read); ++turn) {
    const auto [step, place] = place_in(read, turn);
    const Value index = step * read.panel.stride() + place + read.panel.start;
    if (!read.operand.is_along_depth) {
      code_.store_aligned(thread_.shared, index, vectors[turn]);
      continue;
    }
    for (int lane = 0; lane < Tiling::lanes; ++lane) {
      code_.store(thread_.shared, index + lane * read.panel.stride(),
                  lanes_of(vectors[turn], lane));
    }
  }
}

void TileSums::multiply(const Panel& left, const Value& left_step, const Panel& right) const {
  const auto runs_at = [&](const Panel& panel, const Value& start, int step) {
    const int run = run_of(panel.width);
    std::vector<Value> runs(runs_of(panel.width));
    for (int offset = panel.start + step * panel.stride(); Value& vector : runs) {
      vector = code_.load_aligned(thread_.shared, element_.with_lanes(run), start + offset);
      offset += Tiling::side * run;
    }
    return runs;
  };
  const int run = run_of(rows_);
  const Value left_start = left_step * left.stride() + down_ * run;
  const Value right_start = first_column(0);
  std::vector<Value> values;
  for (const std::vector<Cell>& row : sums_) {
    for (const Cell& sum : row) values.push_back(sum.get());
  }
  for (int step = 0; step < depth_; ++step) {
    const std::vector<Value> lefts = runs_at(left, left_start, step);
    const std::vector<Value> rights = runs_at(right, right_start, step);
    for (int part = 0; part < terms_.parts(); ++part) {
      std::vector<Value> line = rights;
      for (Value& vector : line) vector = terms_.part_of(1, vector, part);
      auto value = values.begin();
      for (int row = 0; row < std::ssize(sums_); ++row) {
        const Value factor = terms_.part_of(0, lanes_of(lefts[row / run], row % run), part);
        for (const Value& vector : line) {
          *value = terms_.add(factor, vector, *value);
          ++value;
        }
      }
    }
  }
  auto value = values.begin();
  for (const std::vector<Cell>& row : sums_) {
    for (const Cell& sum : row) sum.set(*value++);
  }
}

/// The next panels are on their way from memory while the present ones are multiplied.
void TileSums::sweep(const std::vector<Read>& reads, const Panel& left, const Value& depth) const {
  code_.when(depth > 0, [&] {
    std::vector<std::vector<Cell>> waiting;
    for (const Read& read : reads) {
      const std::vector<Value> vectors = fetch(read, code_.index(0));
      waiting.emplace_back(vectors.begin(), vectors.end());
    }
    code_.repeat((depth + (depth_ - 1)) >> std::countr_zero<unsigned>(depth_),
                 [&](const Value& piece) {
                   const Value done = piece * depth_;
                   barrier(code_);
                   for (std::size_t i = 0; i < reads.size(); ++i) {
                     std::vector<Value> vectors;
                     for (const Cell& cell : waiting[i]) vectors.push_back(cell.get());
                     put(reads[i], vectors);
                   }
                   barrier(code_);
                   code_.when(done + depth_ < depth, [&] {
                     for (std::size_t i = 0; i < reads.size(); ++i) {
                       for (auto cell = waiting[i].begin();
                            const Value& vector : fetch(reads[i], done + depth_))
                         (cell++)->set(vector);
                     }
                   });
                   multiply(left, reads.size() == 1 ? done : code_.index(0), reads.back().panel);
                 });
  });
}

void TileSums::add(const Operand& left, const Operand& right, const Value& depth) const {
  const Panel first{0, rows_};
  sweep({{left, first}, {right, {depth_ * first.stride(), columns_}}}, first, depth);
}

void TileSums::add(const Panel& left, const Operand& right, const Value& depth) const {
  sweep({{right, {0, columns_}}}, left, depth);
}

}  // namespace sinter::codegen::gpu
