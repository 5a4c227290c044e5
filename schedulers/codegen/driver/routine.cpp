#include "schedulers/codegen/driver/routine.h"

#include <limits>

#include "schedulers/codegen/cpu/object.h"

namespace sinter::codegen::driver {
namespace {

namespace hi = Halide::Internal;

/// Every access goes through element 0 of this one name, or Halide would tell LLVM that two of them
/// cannot overlap.
constexpr const char* any_memory = "memory";

}  // namespace

Value as_pointer(const Value& address) {
  // Not given a name: if it is a function's address, Halide would rename the function.
  return {address.code(), hi::Reinterpret::make(pointer_type(), bits_of(address).expr())};
}

Value Routine::as_word(const Value& value) {
  return convert(value.type().is_handle() ? reinterpret(value, Halide::UInt(64)) : value,
                 word_type());
}

Value Routine::peek(const Value& address, int bytes) {
  const Expr load =
      hi::Load::make(Halide::UInt(8 * bytes), any_memory, 0, {}, {}, hi::const_true(), {});
  return as_word(let(hi::Let::make(any_memory, as_pointer(address).expr(), load)));
}

void Routine::poke(const Value& address, const Value& number, int bytes) {
  const Value stored = convert(number, Halide::UInt(8 * bytes));
  emit(hi::LetStmt::make(any_memory, as_pointer(address).expr(),
                         hi::Store::make(any_memory, stored.expr(), 0, {}, hi::const_true(), {})));
}

Value Routine::stack(std::int64_t words) {
  const Memory memory = allocate(word_type(), static_cast<int>(std::max<std::int64_t>(words, 1)));
  return as_word(variable(memory.name, pointer_type()));
}

Value Routine::constant_bytes(const std::string& bytes) {
  return as_word({*this, hi::StringImm::make(bytes)});
}

Value Routine::address_of(const std::string& function) {
  return as_word(variable("::" + function, pointer_type()));
}

Value Routine::call(const std::string& function, const std::vector<Value>& arguments, Type result) {
  std::vector<Expr> expressions;
  expressions.reserve(arguments.size());
  for (const Value& argument : arguments) expressions.push_back(argument.expr());
  return as_word(let(hi::Call::make(result, function, expressions, hi::Call::Extern)));
}

void Routine::leave_if(const Value& condition, const Value& status) {
  // A failed assertion returns its message, and is the only way to return early.
  emit(hi::AssertStmt::make((~condition).expr(), as_int(status).expr()));
}

void Routine::loop(const std::function<void()>& body) {
  const Value most = index(std::numeric_limits<std::int32_t>::max());
  repeat(most, [&](const Value&) { repeat(most, [&](const Value&) { body(); }); });
}

Routines::Routines(const Source& source)
    : source_(source),
      module_(source.name,
              cpu::target_for(source.host()).without_feature(Halide::Target::NoAsserts)) {}

void Routines::add(const std::string& symbol, const std::vector<Type>& parameters, const Body& body,
                   Halide::LinkageType linkage) {
  Routine code(source_);
  std::vector<Halide::Argument> declared;
  std::vector<Value> values;
  for (const Type& type : parameters) {
    declared.push_back(cpu::parameter("p" + std::to_string(declared.size()), type));
    values.push_back(code.as_word(code.variable(declared.back().name, type)));
  }
  body(code, values);
  module_.append(hi::LoweredFunc(symbol, declared, code.finish(), linkage));
}

std::string Routines::compile() const {
  return cpu::compile_object(module_);
}

}  // namespace sinter::codegen::driver
