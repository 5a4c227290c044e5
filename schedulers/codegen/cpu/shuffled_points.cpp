#include "schedulers/codegen/cpu/shuffled_points.h"

#include <set>

#include "schedulers/codegen/numbers/formats.h"

namespace sinter::codegen::cpu {
namespace {

using passes::Address;
using passes::axis_bit;

Value narrowed(const Value& index) {
  return convert(index, Halide::Int(32));
}

Value lane_numbers(Code& code, int lanes, int first = 0) {
  return ramp(narrowed(code.index(first)), narrowed(code.index(1)), lanes);
}

int floor_quotient(int a, int b) {
  return (a < 0 ? a - b + 1 : a) / b;
}

/// There are as many `elements` as a vector has lanes.
std::set<int> vectors_with(const std::vector<int>& elements) {
  std::set<int> numbers;
  for (const int element : elements)
    numbers.insert(floor_quotient(element, static_cast<int>(elements.size())));
  return numbers;
}

/// Lane i is element `elements[i]` of the vectors that `source` gives, laid end to end.
Value picked_from(const std::function<Value(int)>& source, const std::vector<int>& elements) {
  const auto lanes = static_cast<int>(elements.size());
  Value result;
  for (const int number : vectors_with(elements)) {
    std::vector<int> picks(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      const bool is_here = floor_quotient(elements[lane], lanes) == number;
      picks[lane] = is_here ? lanes + elements[lane] - number * lanes : lane;
    }
    const Value next = source(number);
    result = shuffle({result.is_defined() ? result : next, next}, picks);
  }
  return result;
}

}  // namespace

Value ShuffledPoints::compute(ValueId id, const Step& step) {
  using Kind = passes::Instruction::Kind;
  if (vector_.lanes == 1 || (varying_[id] & axis_bit(vector_.vector_axis)) == 0) return {};
  if (kernel_[id].kind == Kind::load) return load(id, step);
  return divide(id, step);
}

Value ShuffledPoints::stride_of(const Address::Term& term) const {
  return term.stride == none ? context_.code.index(1) : context_.scalars[term.stride];
}

ShuffledPoints::Place ShuffledPoints::place_of(const Address& address, const Step& step) {
  const Point point = point_at(step);
  Place place{.base = context_.code.index(0)};
  if (address.offset != none) {
    const Value& offset = context_.scalars[address.offset];
    place.offset = constant_of(offset).value_or(0);
    if (!constant_of(offset)) place.base = offset;
  }
  passes::AxisSet moves_base = 0;
  for (const Address::Term& term : address.terms) {
    const Value stride = stride_of(term);
    const std::optional<int> constant = constant_of(stride);
    if (term.axis == none) {
      moves_base |= varying_[term.value];
      const Value position = value(term.value, step);
      if (position.lanes() > 1) {
        place.others.push_back(term);
      } else {
        place.base = place.base + position * stride;
      }
    } else if (constant && (unrolled_ & axis_bit(term.axis)) != 0) {
      place.offset += step[term.axis] * *constant;
      place.offset_axes |= axis_bit(term.axis);
    } else {
      place.base = place.base + point.axes[term.axis] * stride;
      if (term.axis != vector_.vector_axis) continue;
      place.stride = constant.value_or(0);
      if (!constant) place.others.push_back(term);
    }
  }
  place.offset_axes &= ~moves_base;
  return place;
}

std::optional<ShuffledPoints::Division> ShuffledPoints::division_of(ValueId id, const Step& step) {
  using Kind = passes::Instruction::Kind;
  const passes::Instruction& division = kernel_[id];
  if (division.kind != Kind::quotient && division.kind != Kind::remainder) return std::nullopt;
  const std::optional<int> divisor = constant_of(context_.scalars[division.argument]);
  const Place dividend = place_of(kernel_[division.operands[0]].address, step);
  if (!divisor || dividend.stride != 1 || !dividend.others.empty()) return std::nullopt;
  const Value first = dividend.base + dividend.offset;
  const Value quotient = select(first < 0, first - (*divisor - 1), first) / *divisor;
  return Division{quotient, first - quotient * *divisor, *divisor};
}

/// Vectors of 32 bits are divided by a constant in a few instructions, and wider ones lane by lane.
Value ShuffledPoints::divide(ValueId id, const Step& step) {
  const std::optional<Division> division = division_of(id, step);
  if (!division) return {};
  const Value ahead =
      bits_of(narrowed(division->remainder) + lane_numbers(context_.code, vector_.lanes));
  if (kernel_[id].kind == passes::Instruction::Kind::remainder)
    return convert(ahead % division->divisor, Halide::Int(64));
  return division->quotient + convert(ahead / division->divisor, Halide::Int(64));
}

Value ShuffledPoints::load(ValueId id, const Step& step) {
  const passes::Instruction& load = kernel_[id];
  if (passes::access_along(load.address, vector_.vector_axis, varying_) !=
      passes::Access::scattered)
    return {};
  const Place place = place_of(load.address, step);
  Value stored;
  if (!schedule_.buffer_sizes.empty() && schedule_.buffer_sizes[load.argument].exists()) {
    if (place.others.empty()) {
      const auto window =
          windows_.try_emplace({id, only_on(step, ~place.offset_axes)}, Window{place.base}).first;
      std::vector<int> elements(vector_.lanes);
      for (int lane = 0; lane < vector_.lanes; ++lane)
        elements[lane] = place.offset + lane * place.stride;
      stored = pick(load, window->second, elements);
    } else {
      stored = load_repeated(load, place, step);
    }
  }
  if (!stored.is_defined() && load.guard == none) stored = load_one_by_one(load, place, step);
  return stored.is_defined() ? from_memory(stored, load.dtype) : stored;
}

/// A guard is not looked at: what it would turn off is read anyway, if that is in the buffer.
void ShuffledPoints::fetch(const passes::Instruction& load, Window& window,
                           const std::vector<int>& numbers) const {
  Code& code = context_.code;
  const int lanes = vector_.lanes;
  const Type type = memory_type(load.dtype).with_lanes(lanes);
  const Value zeros(code, Halide::Internal::make_zero(type));
  const Value& size = context_[schedule_.buffer_sizes[load.argument]];
  const Value first = window.start + numbers.front() * lanes;
  const Value end = window.start + (numbers.back() + 1) * lanes;
  std::vector<Cell> cells;
  cells.reserve(numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) cells.emplace_back(zeros);
  const auto load_all = [&](bool at_an_end) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      const int offset = (numbers[i] - numbers.front()) * lanes;
      Value exists;
      if (at_an_end) {
        const Value places = lane_numbers(code, lanes, offset);
        exists = (places >= narrowed(max(0 - first, code.index(0)))) &
                 (places < narrowed(min(size, end) - first));
      }
      const Value stored = code.load(context_.buffers[load.argument], type, first + offset, exists);
      cells[i].set(at_an_end ? select(exists, stored, zeros) : stored);
    }
  };
  const Value is_inside = (first >= 0) & (end <= size);
  code.when(is_inside, [&] { load_all(false); });
  code.when(~is_inside, [&] { code.when((end > 0) & (first < size), [&] { load_all(true); }); });
  for (std::size_t i = 0; i < numbers.size(); ++i) window.vectors[numbers[i]] = cells[i].get();
}

Value ShuffledPoints::pick(const passes::Instruction& load, Window& window,
                           const std::vector<int>& elements) const {
  std::vector<int> missing;
  for (const int number : vectors_with(elements)) {
    if (!window.vectors.contains(number)) missing.push_back(number);
  }
  if (!missing.empty()) fetch(load, window, missing);
  return picked_from([&](int number) { return window.vectors.at(number); }, elements);
}

/// For an address that moves on by one at every few lanes. Undefined for any other.
Value ShuffledPoints::load_repeated(const passes::Instruction& load, const Place& place,
                                    const Step& step) {
  constexpr int most_repeats = 4;
  const Address::Term& term = place.others[0];
  if (place.others.size() != 1 || place.stride != 0 || term.value == none || term.stride != none ||
      kernel_[term.value].kind != passes::Instruction::Kind::quotient)
    return {};
  const std::optional<Division> division = division_of(term.value, step);
  if (!division || division->divisor > most_repeats) return {};
  Window window{place.base + place.offset + division->quotient};
  Value result;
  for (int phase = 0; phase < division->divisor; ++phase) {
    std::vector<int> elements(vector_.lanes);
    for (int lane = 0; lane < vector_.lanes; ++lane)
      elements[lane] = (phase + lane) / division->divisor;
    const Value picked = pick(load, window, elements);
    result = phase == 0 ? picked : select(equal(division->remainder, phase), picked, result);
  }
  return result;
}

/// The distances of the lanes are kept apart from their base, so that a loop which moves only the
/// base finds them once.
Value ShuffledPoints::load_one_by_one(const passes::Instruction& load, const Place& place,
                                      const Step& step) {
  Code& code = context_.code;
  const int lanes = vector_.lanes;
  Value distances = ramp(code.index(0), code.index(place.stride), lanes);
  for (const Address::Term& term : place.others) {
    distances = distances + (term.axis == none ? value(term.value, step) * stride_of(term)
                                               : ramp(code.index(0), stride_of(term), lanes));
  }
  if (vector_.mask.is_defined())
    distances = select(vector_.mask, distances, lanes_of(distances, 0));
  const Value first = place.base + place.offset;
  std::vector<Expr> elements;
  elements.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    elements.push_back(code.load(context_.buffers[load.argument], memory_type(load.dtype),
                                 first + lanes_of(distances, lane))
                           .expr());
  }
  return code.let(Halide::Internal::Shuffle::make_concat(elements));
}

void ShuffledPoints::write(const passes::Store& store, const std::vector<Result>& results) {
  const Place place = place_of(store.address, results[0].step);
  if (vector_.lanes == 1 || place.stride < 2 || !place.others.empty())
    return UnrolledPoints::write(store, results);
  // Those that differ only on these axes lie between each other's lanes.
  passes::AxisSet between = 0;
  for (const Address::Term& term : store.address.terms) {
    const int stride = constant_of(stride_of(term)).value_or(0);
    if (term.axis != none && stride > 0 && stride < place.stride) between |= axis_bit(term.axis);
  }
  std::map<Step, std::vector<Result>> runs;
  for (const Result& result : results)
    runs[only_on(result.step, ~(between & place.offset_axes))].push_back(result);
  const DType dtype = kernel_.buffers[store.buffer];
  for (const auto& [first, run] : runs) {
    if (std::ssize(run) != place.stride || schedule_.buffer_sizes.empty()) {
      UnrolledPoints::write(store, run);
      continue;
    }
    const Place start = place_of(store.address, first);
    std::vector<Value> parts(place.stride);
    for (const Result& result : run) {
      parts.at(place_of(store.address, result.step).offset - start.offset) =
          to_memory(spread(result.value, vector_.lanes), dtype);
    }
    write_interleaved(context_.buffers[store.buffer], start.base + start.offset, parts);
  }
}

void ShuffledPoints::write_interleaved(const Memory& memory, const Value& start,
                                       const std::vector<Value>& parts) {
  Code& code = context_.code;
  const int lanes = vector_.lanes;
  const auto count = static_cast<int>(parts.size());
  const int axis = vector_.vector_axis;
  const Value left =
      narrowed(min(context_.extent(axis) - vector_.axes[axis], code.index(lanes))) * count;
  for (int first = 0; first < count * lanes; first += lanes) {
    std::vector<int> elements(lanes);
    for (int lane = 0; lane < lanes; ++lane)
      elements[lane] = (first + lane) % count * lanes + (first + lane) / count;
    code.store(memory, start + first, picked_from([&](int part) { return parts[part]; }, elements),
               vector_.mask.is_defined() ? lane_numbers(code, lanes, first) < left : Value());
  }
}

}  // namespace sinter::codegen::cpu
