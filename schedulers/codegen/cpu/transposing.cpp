#include "graph/types/dtype.h"
#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::cpu {
namespace {

/// Transposes a square of vectors. Each round interleaves the first half of them with the second,
/// which moves one bit of the row number into the lane number.
std::vector<Value> transpose(std::vector<Value> vectors) {
  const auto size = static_cast<int>(vectors.size());
  for (int round = 1; round < size; round *= 2) {
    std::vector<Value> mixed;
    for (int result = 0; result < size; ++result) {
      std::vector<int> lanes(size);
      for (int lane = 0; lane < size; ++lane)
        lanes[lane] = lane % 2 * size + result % 2 * (size / 2) + lane / 2;
      mixed.push_back(shuffle({vectors[result / 2], vectors[result / 2 + size / 2]}, lanes));
    }
    vectors = std::move(mixed);
  }
  return vectors;
}

/// Whether the loads behind `value` are dense along `axis` and not along `other_axis`.
bool prefers(const passes::Kernel& kernel, ValueId value, int axis, int other_axis) {
  while (kernel[value].kind == passes::Instruction::Kind::elementwise)
    value = kernel[value].operands[0];
  const std::vector<passes::AxisSet> varying = passes::varying_axes(kernel);
  const passes::Address& address = kernel[value].address;
  return passes::access_along(address, axis, varying) == passes::Access::dense &&
         passes::access_along(address, other_axis, varying) == passes::Access::scattered;
}

}  // namespace

void stage_tile(const KernelContext& context, const Tile& tile, int lanes,
                const std::function<void(const Value&, const Value&, const Value&)>& put) {
  Code& code = context.code;
  const DType dtype = ir::compute_dtype(context.kernel[tile.value].dtype);
  const auto vectors_in = [&](const Value& count) { return ceil_divide(count, code.index(lanes)); };
  // Every vector is masked: a copy gains little from a second, unmasked loop.
  const auto read = [&](int axis, const Value& offset, const Value& mask, int other_axis,
                        const Value& other_offset) {
    const Point line = tile.first.with(other_axis, tile.first.axes[other_axis] + other_offset);
    Evaluator evaluator(context, line.vector(axis, tile.first.axes[axis] + offset, lanes, mask));
    return to_memory(evaluator.vector(tile.value), dtype);
  };

  if (!prefers(context.kernel, tile.value, tile.row_axis, tile.column_axis)) {
    code.repeat(tile.rows, [&](const Value& row) {
      code.repeat(vectors_in(tile.columns), [&](const Value& number) {
        const Value column = number * lanes;
        put(row, column,
            read(tile.column_axis, column, lanes_below(column, tile.columns, lanes), tile.row_axis,
                 row));
      });
    });
    return;
  }
  code.repeat(vectors_in(tile.columns), [&](const Value& column_block) {
    const Value column = column_block * lanes;
    code.repeat(vectors_in(tile.rows), [&](const Value& row_block) {
      const Value row = row_block * lanes;
      const Value mask = lanes_below(row, tile.rows, lanes);
      std::vector<Value> square;
      square.reserve(lanes);
      for (int i = 0; i < lanes; ++i)
        square.push_back(
            read(tile.row_axis, row, mask, tile.column_axis, min(column + i, tile.columns - 1)));
      square = transpose(std::move(square));
      for (int i = 0; i < lanes; ++i) put(row + i, column, square[i]);
    });
  });
}

void emit_transposing(const KernelContext& context, const Call& call) {
  Code& code = context.code;
  const schedulers::Schedule& schedule = context.schedule;
  const int row_axis = schedule.second_axis;
  const int column_axis = schedule.vector_axis;
  const int stride = schedulers::padded_row(schedule.tile);
  std::vector<Memory> tiles;
  tiles.reserve(schedule.staged.size());
  for (std::size_t i = 0; i < schedule.staged.size(); ++i)
    tiles.push_back(code.memory_at(call.scratch + i * schedule.tile * stride * 8));

  const Value side = code.index(schedule.tile);
  for_each_task(
      context, call, {{row_axis, side}, {column_axis, side}},
      [&](const Point& first, const std::vector<Value>& sizes) {
        for (std::size_t i = 0; i < tiles.size(); ++i) {
          stage_tile(
              context, {schedule.staged[i], first, row_axis, column_axis, sizes[0], sizes[1]},
              schedule.lanes, [&](const Value& row, const Value& column, const Value& vector) {
                code.store(tiles[i], row * stride + column, vector);
              });
        }
        code.repeat(sizes[0], [&](const Value& row) {
          const Point line = first.with(row_axis, first.axes[row_axis] + row);
          for_each_vector(line, column_axis, sizes[1], schedule.lanes,
                          [&](const Point& vector, const Value& column) {
                            Evaluator evaluator(context, vector);
                            for (std::size_t i = 0; i < tiles.size(); ++i) {
                              const DType dtype =
                                  ir::compute_dtype(context.kernel[schedule.staged[i]].dtype);
                              const Value staged =
                                  code.load(tiles[i], memory_type(dtype).with_lanes(schedule.lanes),
                                            row * stride + column);
                              evaluator.bind(schedule.staged[i], from_memory(staged, dtype));
                            }
                            evaluator.store(passes::Store::Level::outer);
                          });
        });
      });
}

}  // namespace sinter::codegen::cpu
