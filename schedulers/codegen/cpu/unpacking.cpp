#include "passes/fusion/kernel_analysis.h"
#include "schedulers/codegen/cpu/block_factors.h"
#include "schedulers/codegen/cpu/byte_products.h"
#include "schedulers/codegen/cpu/templates.h"
#include "schedulers/codegen/numbers/formats.h"
#include "schedulers/rules/cpu/unpacked_product.h"

namespace sinter::codegen::cpu {
namespace {

using Halide::Float;
using Halide::Int;
using Halide::UInt;
using schedulers::cpu::UnpackedProduct;
using schedulers::cpu::unpacking_run;

constexpr int line_bytes = 64;

Value sum_of_lanes(Value vector) {
  for (int half = vector.lanes() / 2; half > 0; half /= 2)
    vector = lanes_of(vector, 0, half) + lanes_of(vector, half, half);
  return vector;
}

/// The input is laid out once so that a weight then takes three operations: one to isolate its
/// code, one to convert it, and one to multiply and add. The zero code is made up for by a sum of
/// inputs, and the scale is applied once for each run. Integers are multiplied as i16, and summed
/// as u32, which wraps.
class Product {
 public:
  Product(const KernelContext& context, const schedulers::cpu::Unpacking& schedule,
          const UnpackedProduct& product, Value depth, Value scratch, std::size_t number)
      : context_(context),
        schedule_(schedule),
        code_(context.code),
        product_(product),
        parts_(schedule.scales_in_a_run[number]),
        is_float_(product.scales.exists()),
        uses_digits_(schedule.runs_of_a_scale > 0 && is_float_ && product.bits() == 4 &&
                     parts_ == 1),
        axis_(schedule.vector_axis),
        run_bytes_(unpacking_run * product.bits() / 8),
        lanes_(std::min(schedule.lanes, is_float_ && !uses_digits_
                                            ? std::min(run_bytes_, unpacking_run / parts_)
                                            : run_bytes_ / 2)),
        sum_type_(is_float_ ? Float(32) : UInt(32)),
        depth_(std::move(depth)),
        runs_(depth_ / unpacking_run),
        scale_shift_(context[schedule.scale_shifts[number]]),
        blocks_((((runs_ - 1) >> scale_shift_) + 1) * parts_),
        places_(depth_, context[schedule.task_rows]),
        start_(std::move(scratch)),
        inputs_(code_.memory_at(start_)),
        offsets_(code_.memory_at(start_ + places_.offsets * 4)),
        block_sums_(code_.memory_at(start_ + places_.block_sums * 4)),
        sums_(code_.memory_at(start_ + places_.sums * 4)),
        scales_(code_.memory_at(start_ + places_.scales * 4)),
        is_extreme_(code_, UInt(8)) {}

  Value end_of_scratch() const { return start_ + places_.end * 4; }

  void stage_input(const Point& first) const {
    evaluate_input(first);
    if (product_.offsets.exists()) sum_blocks();
    if (parts_ > 1) return;
    if (uses_digits_) return store_digits(inputs_, offsets_, runs_ / lanes_);
    code_.repeat(runs_, [&](const Value& run) { prepare_run(run); });
  }

  /// Leaves the sums of `count` rows in scratch.
  void multiply(const Point& first, const Value& count) const {
    const Value is_extreme = is_extreme_.get() > 0;
    code_.when(is_extreme, [&] { multiply_as_written(first, count); });
    code_.when(~is_extreme, [&] {
      if (uses_digits_) {
        code_.repeat(count, [&](const Value& row) { multiply_digits(first, row); });
      } else {
        if (is_float_) stage_scales(first, count);
        const int rows = schedule_.rows_together;
        code_.repeat(ceil_divide(count, code_.index(rows)),
                     [&](const Value& tile) { multiply_tile(first, tile * rows, count); });
      }
      if (product_.offsets.exists() && !adds_offsets_in_steps())
        code_.repeat(count, [&](const Value& row) { add_offsets(first, row); });
    });
  }

  void bind_sums(Evaluator& evaluator, const Value& row, int lanes) const {
    evaluator.bind(product_.sum, reinterpret(code_.load(sums_, sum_type_.with_lanes(lanes), row),
                                             is_float_ ? Float(32) : Int(32)));
  }

 private:
  Value zero_vector() const {
    return spread(Value(code_, Halide::Internal::make_zero(sum_type_)), lanes_);
  }

  /// The index that a load has at `point`.
  Value index_of(ValueId load, const Point& point) const {
    const passes::Address& address = context_.kernel[load].address;
    Value index = address.offset == none ? code_.index(0) : context_.scalars[address.offset];
    for (const passes::Address::Term& term : address.terms) {
      const Value& position = point.axes[term.axis];
      index = index + (term.stride == none ? position : position * context_.scalars[term.stride]);
    }
    return index;
  }
  const Memory& buffer_of(ValueId load) const {
    return context_.buffers[context_.kernel[load].argument];
  }

  void evaluate_input(const Point& first) const {
    const passes::Kernel& kernel = context_.kernel;
    const int last = kernel.axes() - 1;
    const int lanes = schedule_.lanes;
    const Value length = product_.bits() == 4 ? code_.index(run_bytes_) : context_.extent(last);
    // As bits, magnitudes keep their order, and NaN is the largest.
    const Cell largest(spread(convert(code_.index(0), UInt(32)), lanes));
    for_each_inner(context_, first, last, [&](const Point& point) {
      Value start = code_.index(0);
      for (int axis = kernel.outer_axes; axis < last; ++axis)
        start = (start + point.axes[axis]) * context_.extent(axis + 1);
      for_each_vector(point, last, length, lanes, [&](const Point& vector, const Value& offset) {
        const Value input = Evaluator(context_, vector).vector(product_.input);
        const Value size = is_float_ ? bits_of(magnitude(input))
                                     : select(input < 0, 0 - bits_of(input), bits_of(input));
        const Value larger = max(size, largest.get());
        largest.set(vector.mask.is_defined() ? select(vector.mask, larger, largest.get()) : larger);
        code_.store(inputs_, start + offset, is_float_ ? input : convert(input, Int(16)),
                    vector.mask);
      });
    });
    const Value sizes = largest.get();
    const auto reaches = [&](int exponent) {
      return any_lane(sizes >= (is_float_ ? (exponent + 127) << 23 : 1 << exponent));
    };
    const Value is_extreme =
        is_float_ ? reaches(100) | (any_lane(sizes > 0) & ~reaches(-60)) : reaches(15);
    is_extreme_.set(convert(is_extreme, UInt(8)));
  }

  void prepare_run(const Value& run) const {
    const Value start = run * unpacking_run;
    const int zero = 1 << (product_.bits() - 1);
    Value total = zero_vector();
    if (!is_float_) {
      for (int at = 0; at < unpacking_run; at += 2 * lanes_) {
        const Value inputs = code_.load(inputs_, Int(16, 2 * lanes_), start + at);
        total = total + paired_products(inputs, spread(inputs.constant(-zero), 2 * lanes_));
      }
      // Integers lose nothing by cancelling late, so the first vector holds the total of all runs.
      const Value before = code_.load(offsets_, total.type(), code_.index(0));
      return code_.store(offsets_, code_.index(0), total + select(run > 0, before, zero_vector()));
    }
    constexpr int half = unpacking_run / 2;
    for (int at = 0; at < half; at += lanes_) {
      const Value low = code_.load(inputs_, total.type(), start + at);
      const Value high = code_.load(inputs_, total.type(), start + (at + half));
      total = total + (low + high);
      if (product_.bits() == 8) continue;
      // A whole byte stands in for 16 times its high half, and its low half takes back the rest.
      const Value for_byte = high * 0.0625;
      code_.store(inputs_, start + at, low - for_byte);
      code_.store(inputs_, start + (at + half), for_byte);
    }
    code_.store(offsets_, run * lanes_, total * -zero);
  }

  FactorReader reader_of(const schedulers::cpu::BlockFactors& factors, const Point& first) const {
    return {context_, factors, parts_, first};
  }

  void stage_scales(const Point& first, const Value& count) const {
    const FactorReader scales = reader_of(product_.scales, first);
    for_each_vector(
        first, axis_, count * blocks_, lanes_, [&](const Point& vector, const Value& offset) {
          code_.store(scales_, offset, scales.read(offset, lanes_, vector.mask, lanes_));
        });
  }

  void sum_blocks() const {
    constexpr int least_block = unpacking_run / 2;
    const Value length = depth_ / blocks_;
    code_.repeat(blocks_, [&](const Value& block) {
      const Cell sum(spread(Value(code_, Expr(0.0F)), least_block));
      code_.repeat(length / least_block, [&](const Value& part) {
        sum.set(sum.get() +
                code_.load(inputs_, Float(32, least_block), block * length + part * least_block));
      });
      code_.store(block_sums_, block, sum_of_lanes(sum.get()));
    });
  }

  bool adds_offsets_in_steps() const {
    return product_.offsets.exists() && uses_digits_ && schedule_.runs_of_a_scale == 1;
  }

  /// `total` plus what the weights of some blocks of a row have beyond their steps times their
  /// scales.
  Value with_offsets(const Value& total, const Point& first, const Value& row, const Value& block,
                     const Value& mask) const {
    const Value zero = convert(Evaluator(context_, first).value(product_.zero), Float(32));
    const FactorReader offsets = reader_of(product_.offsets, first);
    const Value index = row * blocks_ + block;
    offsets.prefetch(index + schedule_.bytes_ahead / run_bytes_);
    const Value bases =
        multiply_add(reader_of(product_.scales, first).read(index, total.lanes(), mask), zero,
                     offsets.read(index, total.lanes(), mask));
    const Value more = multiply_add(bases, code_.load(block_sums_, total.type(), block), total);
    return mask.is_defined() ? select(mask, more, total) : more;
  }

  void add_offsets(const Point& first, const Value& row) const {
    const Cell total(spread(Value(code_, Expr(0.0F)), schedule_.lanes));
    for_each_vector(first, axis_, blocks_, schedule_.lanes,
                    [&](const Point& vector, const Value& block) {
                      total.set(with_offsets(total.get(), first, row, block, vector.mask));
                    });
    code_.store(sums_, row, code_.load(sums_, Float(32), row) + sum_of_lanes(total.get()));
  }

  /// `total` plus a run whose halves each have a scale, from `first_scale` on.
  Value add_halves(Value total, const Value& run, const Value& first_byte,
                   const Value& first_scale) const {
    constexpr int half = unpacking_run / 2;
    for (int at = 0; at < unpacking_run; at += lanes_) {
      const bool are_bytes = product_.bits() == 8;
      const Value bytes = convert(code_.load(buffer_of(product_.bytes), UInt(8, lanes_),
                                             first_byte + (are_bytes ? at : at % half)),
                                  Int(32));
      const Value steps = are_bytes ? bytes - 128 : (at < half ? bytes & 15 : bytes >> 4) - 8;
      const Value terms =
          convert(steps, Float(32)) * code_.load(inputs_, total.type(), run * unpacking_run + at);
      total = multiply_add(terms, code_.load(scales_, Float(32), first_scale + at / half), total);
    }
    return total;
  }

  /// `total` plus one run of one row, whose codes start at `first_byte`.
  Value add_run(Value total, const Value& run, const Value& first_byte) const {
    const int width = is_float_ ? lanes_ : 2 * lanes_;
    const auto add = [&](const Value& codes, int place) {
      const Value inputs = code_.load(inputs_, is_float_ ? Float(32, width) : Int(16, width),
                                      run * unpacking_run + place);
      total = is_float_ ? multiply_add(convert(codes, Float(32)), inputs, total)
                        : total + paired_products(codes, inputs);
    };
    for (int at = 0; at < run_bytes_; at += width) {
      const Value bytes =
          convert(code_.load(buffer_of(product_.bytes), UInt(8, width), first_byte + at),
                  Int(is_float_ ? 32 : 16));
      if (product_.bits() == 8) {
        add(bytes, at);
        continue;
      }
      add(is_float_ ? bytes : bytes >> 4, at + unpacking_run / 2);
      add(bytes & convert(context_[schedule_.low_half], bytes.type()), at);
    }
    return total;
  }

  void multiply_tile(const Point& first, const Value& first_row, const Value& count) const {
    const int rows = schedule_.rows_together;
    const Value row_bytes = runs_ * run_bytes_;
    const Value start = index_of(product_.bytes, first);
    std::vector<Value> byte_starts;
    std::vector<Value> scale_starts;
    std::vector<Cell> totals;
    for (int number = 0; number < rows; ++number) {
      // Past the end, the last row is done again.
      const Value row = min(first_row + number, count - 1);
      byte_starts.push_back(start + row * row_bytes);
      scale_starts.push_back(row * blocks_);
      totals.emplace_back(is_float_ ? zero_vector()
                                    : code_.load(offsets_, UInt(32, lanes_), code_.index(0)));
    }
    // The rows are read side by side, which the processor does not foresee, but they are one piece.
    const Value ahead = byte_starts[0] + row_bytes * rows + schedule_.bytes_ahead;
    if (is_float_) prefetch_scales(first, first_row + count);
    code_.repeat(runs_, [&](const Value& run) {
      for (int at = 0; at < rows * run_bytes_; at += line_bytes)
        code_.prefetch(buffer_of(product_.bytes), UInt(8), ahead + run * (rows * run_bytes_) + at);
      for (int number = 0; number < rows; ++number) {
        const Value first_byte = byte_starts[number] + run * run_bytes_;
        const Cell& total = totals[number];
        if (!is_float_) {
          total.set(add_run(total.get(), run, first_byte));
          continue;
        }
        if (parts_ > 1) {
          total.set(add_halves(total.get(), run, first_byte, scale_starts[number] + run * parts_));
          continue;
        }
        const Value offset = code_.load(offsets_, Float(32, lanes_), run * lanes_);
        const Value scale =
            code_.load(scales_, Float(32), scale_starts[number] + (run >> scale_shift_));
        total.set(multiply_add(add_run(offset, run, first_byte), scale, total.get()));
      }
    });
    for (int number = 0; number < rows; ++number)
      code_.store(sums_, first_row + number, sum_of_lanes(totals[number].get()));
  }

  /// The scales of a step's runs, which start at `index`.
  Value scales_in_lanes(const FactorReader& reader, const Value& index) const {
    const int sharing = schedule_.runs_of_a_scale;
    const Value scales = reader.read(index, lanes_ / sharing);
    std::vector<int> order(runs_of_lanes.begin(), runs_of_lanes.end());
    for (int& run : order) run /= sharing;
    return scales.lanes() == 1 ? scales : shuffle({scales}, order);
  }

  void multiply_digits(const Point& first, const Value& row) const {
    const Memory& bytes = buffer_of(product_.bytes);
    const int step_bytes = lanes_ * run_bytes_;
    const Value byte_start = index_of(product_.bytes, first) + row * runs_ * run_bytes_;
    const FactorReader reader = reader_of(product_.scales, first);
    const Value scale_start = row * blocks_;
    const Cell total(zero_vector());
    code_.repeat(runs_ / lanes_, [&](const Value& step) {
      const Value first_byte = byte_start + step * step_bytes;
      const Value first_scale = scale_start + ((step * lanes_) >> scale_shift_);
      const int ahead = schedule_.bytes_ahead;
      for (int at = 0; at < step_bytes; at += line_bytes)
        code_.prefetch(bytes, UInt(8), first_byte + (ahead + at));
      reader.prefetch(first_scale + ahead / run_bytes_);
      const Value scales = scales_in_lanes(reader, first_scale);
      total.set(add_step(total.get(), offsets_, step, bytes, first_byte, scales));
      if (adds_offsets_in_steps())
        total.set(with_offsets(total.get(), first, row, step * lanes_, {}));
    });
    code_.store(sums_, row, sum_of_lanes(total.get()));
  }

  /// Those of one tile of the next task.
  void prefetch_scales(const Point& first, const Value& row) const {
    const FactorReader scales = reader_of(product_.scales, first);
    const int in_a_line = line_bytes / scales.element_bytes();
    code_.repeat(ceil_divide(blocks_ * schedule_.rows_together, code_.index(in_a_line)),
                 [&](const Value& line) { scales.prefetch(row * blocks_ + line * in_a_line); });
  }

  /// For inputs on which the regrouped sums would overflow or underflow, or turn an infinity into
  /// NaN.
  void multiply_as_written(const Point& first, const Value& count) const {
    code_.repeat(count, [&](const Value& row) {
      const Accumulator accumulator(code_, context_.kernel, product_.sum, 1);
      accumulator.reset();
      for_each_inner(context_, first.with(axis_, first.axes[axis_] + row), none,
                     [&](const Point& point) {
                       Evaluator(context_, point).accumulate(accumulator);
                       accumulator.flush();
                     });
      code_.store(sums_, row, reinterpret(accumulator.result(accumulator.total()), sum_type_));
    });
  }

  const KernelContext& context_;
  const schedulers::cpu::Unpacking& schedule_;
  Code& code_;
  UnpackedProduct product_;
  int parts_;  ///< Of a run, each with a scale.
  bool is_float_;
  bool uses_digits_;
  int axis_;
  int run_bytes_;
  int lanes_;
  Type sum_type_;
  Value depth_;
  Value runs_;
  Value scale_shift_;
  Value blocks_;
  schedulers::cpu::UnpackingScratch<Value> places_;
  Value start_;
  Memory inputs_;
  Memory offsets_;
  Memory block_sums_;
  Memory sums_;
  Memory scales_;
  Cell is_extreme_;
};

}  // namespace

void emit(const KernelContext& context, const schedulers::cpu::Unpacking& schedule,
          const Call& call) {
  Code& code = context.code;
  const passes::Kernel& kernel = context.kernel;
  Value depth = code.index(1);
  for (int axis = kernel.outer_axes; axis < kernel.axes(); ++axis)
    depth = depth * context.extent(axis);
  std::vector<Product> products;
  passes::AxisSet input_axes = 0;
  for (const UnpackedProduct& product : schedulers::cpu::unpacked_products_of(kernel)) {
    const Value scratch = products.empty() ? call.scratch : products.back().end_of_scratch();
    products.emplace_back(context, schedule, product, depth, scratch, products.size());
    input_axes |= passes::varying_axes(kernel)[product.input];
  }
  const bool has_many_inputs = (input_axes & ~passes::inner_axes_of(kernel)) != 0;

  const int axis = schedule.vector_axis;
  const Cell tasks_done(code.index(0));
  const auto task = [&](const Point& first, const std::vector<Value>& sizes) {
    const Value is_first = equal(tasks_done.get(), 0);
    tasks_done.set(tasks_done.get() + 1);
    code.when(has_many_inputs ? is_first | equal(first.axes[axis], 0) : is_first, [&] {
      for (const Product& product : products) product.stage_input(first);
    });
    for (const Product& product : products) product.multiply(first, sizes[0]);
    for_each_vector(first, axis, sizes[0], schedule.lanes,
                    [&](const Point& vector, const Value& row) {
                      Evaluator evaluator(context, vector);
                      for (const Product& product : products)
                        product.bind_sums(evaluator, row, schedule.lanes);
                      evaluator.store(passes::Store::Level::outer);
                    });
  };
  for_each_task(context, call, {{axis, context[schedule.task_rows]}}, task);
}

}  // namespace sinter::codegen::cpu
