#include "schedulers/codegen/code.h"

#include <array>
#include <bit>

#include "schedulers/codegen/arithmetic.h"

namespace sinter::codegen {
namespace {

namespace hi = Halide::Internal;

Expr neighbours(const Value& first, int lanes) {
  return lanes == 1 ? first.expr()
                    : hi::Ramp::make(first.expr(), hi::make_one(first.type()), lanes);
}

/// In PTX an aligned vector moves as integers of up to 128 bits; Halide would split it otherwise.
Type packed_type(Type vector) {
  return Halide::UInt(std::min(vector.bits() * vector.lanes(), 128));
}

int lanes_in_a_pack(Type vector) {
  return packed_type(vector).bits() / vector.bits();
}

Expr predicate(const Value& mask, int lanes) {
  return mask.is_defined() ? spread(mask, lanes).expr() : hi::const_true(lanes);
}

}  // namespace

Value Code::let(const Expr& expr) {
  if (is_expression()) return {*this, expr};
  std::string name = new_name("v");
  Value value = variable(name, expr.type());
  blocks_.back().emplace_back(Binding{std::move(name), expr});
  return value;
}

hi::Stmt Code::nested(const std::function<void()>& body) {
  blocks_.emplace_back();
  body();
  return close_block();
}

hi::Stmt Code::close_block() {
  hi::Stmt rest = hi::Evaluate::make(0);
  for (auto item = blocks_.back().rbegin(); item != blocks_.back().rend(); ++item) {
    if (const auto* binding = std::get_if<Binding>(&*item)) {
      rest = hi::LetStmt::make(binding->name, binding->value, rest);
    } else if (const auto* memory = std::get_if<Allocation>(&*item)) {
      rest = hi::Allocate::make(memory->name, memory->element, memory->where, {memory->count},
                                hi::const_true(), rest);
    } else {
      rest = hi::Block::make(std::get<hi::Stmt>(*item), rest);
    }
  }
  blocks_.pop_back();
  return rest;
}

void Code::repeat(const Value& count, const std::function<void(const Value&)>& body) {
  if (is_expression()) {
    const std::int64_t steps = hi::as_const_int(count.expr()).value();
    for (std::int64_t step = 0; step < steps; ++step) body(index(step));
    return;
  }
  const std::string name = new_name("i");
  const Value extent = convert(count, Halide::Int(32));
  const hi::Stmt statements =
      nested([&] { body(convert(variable(name, Halide::Int(32)), Halide::Int(64))); });
  emit(hi::For::make(name, 0, extent.expr(), hi::ForType::Serial, Halide::Partition::Never,
                     Halide::DeviceAPI::None, statements));
}

void Code::in_pieces(const Value& count, std::int64_t piece,
                     const std::function<void(const Value&, const Value&)>& body) {
  repeat(ceil_divide(count, index(piece)), [&](const Value& number) {
    const Value start = number * piece;
    body(start, min(count - start, index(piece)));
  });
}

void Code::repeat_long(const Value& count, const std::function<void(const Value&)>& body) {
  in_pieces(count, std::int64_t{1} << 30, [&](const Value& start, const Value& size) {
    repeat(size, [&](const Value& step) { body(start + step); });
  });
}

void Code::when(const Value& condition, const std::function<void()>& body) {
  if (!condition.is_defined()) return body();
  if (is_expression()) throw std::logic_error("an expression cannot branch");
  emit(hi::IfThenElse::make(condition.expr(), nested(body)));
}

Memory Code::allocate(Type element, int count, Halide::MemoryType where) {
  Memory memory{new_name("m")};
  blocks_.back().emplace_back(Allocation{memory.name, element, count, where});
  return memory;
}

Memory Code::memory_at(const Value& address) {
  Memory memory{new_name("m")};
  const Expr pointer =
      hi::Reinterpret::make(Halide::Handle(), convert(address, Halide::UInt(64)).expr());
  blocks_.back().emplace_back(Binding{memory.name, pointer});
  return memory;
}

Value Code::address_of(const Memory& memory) {
  const Expr pointer = hi::Variable::make(Halide::Handle(), memory.name);
  return convert(let(hi::Reinterpret::make(Halide::UInt(64), pointer)), Halide::Int(64));
}

Value Code::load(const Memory& memory, Type type, const Value& index, const Value& mask) {
  if (is_expression()) return {*this, cells_.at(memory.name)};
  return let(hi::Load::make(type, memory.name, neighbours(index, type.lanes()), {}, {},
                            predicate(mask, type.lanes()), {}));
}

void Code::store(const Memory& memory, const Value& index, const Value& value, const Value& mask) {
  if (is_expression()) {
    cells_[memory.name] = value.expr();
    return;
  }
  const bool is_uniform = !mask.is_defined() || mask.lanes() == 1;
  const Expr lanes_on = predicate(is_uniform ? Value() : mask, value.lanes());
  when(is_uniform ? mask : Value(), [&] {
    emit(hi::Store::make(memory.name, value.expr(), neighbours(index, value.lanes()), {}, lanes_on,
                         {}));
  });
}

Value Code::load_aligned(const Memory& memory, Type type, const Value& index) {
  if (dialect_ != Dialect::ptx) return load(memory, type, index);
  const int lanes = lanes_in_a_pack(type);
  std::vector<Expr> packs;
  for (int pack = 0; pack < type.lanes() / lanes; ++pack) {
    const Value bits =
        load(memory, packed_type(type), (index >> std::countr_zero<unsigned>(lanes)) + pack);
    packs.push_back(hi::Reinterpret::make(type.with_lanes(lanes), bits.expr()));
  }
  return let(hi::Shuffle::make_concat(packs));
}

void Code::store_aligned(const Memory& memory, const Value& index, const Value& value) {
  if (dialect_ != Dialect::ptx) return store(memory, index, value);
  const int lanes = lanes_in_a_pack(value.type());
  for (int pack = 0; pack < value.lanes() / lanes; ++pack) {
    const Expr bits = hi::Reinterpret::make(packed_type(value.type()),
                                            lanes_of(value, pack * lanes, lanes).expr());
    store(memory, (index >> std::countr_zero<unsigned>(lanes)) + pack, let(bits));
  }
}

void Code::stream(const Memory& memory, const Value& index, const Value& value) {
  // Halide has no such store, and passes no vectors to functions. LLVM turns a call of this old
  // name into one.
  const int lanes = lanes_in_a_pack(value.type());
  for (int first = 0; first < value.lanes(); first += lanes) {
    const Expr bits =
        hi::Reinterpret::make(packed_type(value.type()), lanes_of(value, first, lanes).expr());
    emit(hi::Evaluate::make(hi::Call::make(Halide::Int(32), "llvm.x86.avx.movnt.dq",
                                           {pointer_to(memory, value.type(), index + first), bits},
                                           hi::Call::Extern)));
  }
}

Expr Code::pointer_to(const Memory& memory, Type element, const Value& index) {
  return hi::Variable::make(Halide::Handle(),
                            memory_at(address_of(memory) + index * element.bytes()).name);
}

void Code::prefetch(const Memory& memory, Type element, const Value& index, bool is_needed_soon) {
  if (dialect_ == Dialect::spirv) return;
  if (dialect_ == Dialect::ptx) {
    const Value address = address_of(memory) + index * element.bytes();
    return emit(hi::Evaluate::make(hi::Call::make(Halide::Int(32), name_of_ptx("prefetch.L2 [$1];"),
                                                  {address.expr()}, hi::Call::Extern)));
  }
  // Halide's own prefetch asks that the line pass by the outer caches, where we want it to stay.
  constexpr int read = 0;
  const int locality = is_needed_soon ? 3 : 2;
  constexpr int data = 1;
  const Expr pointer = pointer_to(memory, element, index);
  emit(hi::Evaluate::make(hi::Call::make(Halide::Int(32), "llvm.prefetch.p0",
                                         {pointer, read, locality, data}, hi::Call::Extern)));
}

Value Code::atomic(Atomic kind, const Memory& memory, bool is_shared, const Value& index,
                   const Value& value) {
  const Type type = value.type();
  if (dialect_ == Dialect::spirv) {
    const Expr element =
        hi::Load::make(type, memory.name, index.expr(), {}, {}, hi::const_true(), {});
    return let(hi::Call::make(type, atomic_name, {element, value.expr(), static_cast<int>(kind)},
                              hi::Call::Extern));
  }
  constexpr std::array names{"add", "max", "min"};
  const bool is_wide = type.bits() == 64;
  const std::string instruction = std::string(is_wide ? "red" : "atom") +
                                  (is_shared ? ".shared." : ".global.") +
                                  names.at(static_cast<std::size_t>(kind)) +
                                  (is_wide         ? ".u64"
                                   : type.is_int() ? ".s32 $0,"
                                                   : ".u32 $0,") +
                                  " [$1], $2;";
  const Value offset = index * type.bytes();
  const Value address = is_shared ? offset : address_of(memory) + offset;
  const Value old = let(hi::Call::make(type.with_bits(32), name_of_ptx(instruction),
                                       {address.expr(), value.expr()}, hi::Call::Extern));
  return is_wide ? Value() : old;
}

Value Code::gather(const Memory& memory, Type element, const Value& indices) {
  const int lanes = indices.lanes();
  return let(hi::Load::make(element.with_lanes(lanes), memory.name, indices.expr(), {}, {},
                            hi::const_true(lanes), {}));
}

Value Cell::start_of(const Value& slot) const {
  return slot.is_defined() ? slot * type_.lanes() : code_->index(0);
}

Value Cell::get(const Value& slot) const {
  return code_->load(memory_, type_, start_of(slot));
}

void Cell::set(const Value& value, const Value& slot) const {
  code_->store(memory_, start_of(slot), spread(value, type_.lanes()));
}

}  // namespace sinter::codegen
