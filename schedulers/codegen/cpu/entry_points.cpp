#include "schedulers/codegen/arithmetic.h"
#include "schedulers/codegen/backends.h"
#include "schedulers/codegen/cpu/object.h"

namespace sinter::codegen {
namespace {

using EntryFunction = schedulers::EntryPointsSource::Function;

void call_out(Code& code, const std::string& function, const std::vector<Expr>& arguments) {
  const Value status = code.let(Halide::Internal::Call::make(Halide::Int(32), function, arguments,
                                                             Halide::Internal::Call::Extern));
  // A failed assertion returns its message, and is the only way to return anything but 0.
  code.emit(Halide::Internal::AssertStmt::make(equal(status, 0).expr(), status.expr()));
}

Halide::Internal::LoweredFunc forwarding_function(const EntryFunction& function) {
  Code code(Dialect::cpu);
  const Type word = Halide::UInt(64);
  const Memory words = code.allocate(word, static_cast<int>(function.parameters.size()));
  std::vector<Halide::Argument> declared;
  for (const EntryFunction::Parameter parameter : function.parameters) {
    const bool is_pointer = parameter == EntryFunction::Parameter::pointer;
    const Value position = code.index(std::ssize(declared));
    declared.push_back(cpu::parameter("p" + std::to_string(declared.size()),
                                      is_pointer ? Halide::Handle() : word));
    const Value given = code.variable(declared.back().name, declared.back().type);
    code.store(words, position, is_pointer ? reinterpret(given, word) : given);
  }
  call_out(code, function.target,
           {function.number, code.variable(words.name, Halide::Handle()).expr()});
  return {function.symbol, declared, code.finish(), Halide::LinkageType::External};
}

Halide::Internal::LoweredFunc kernel_switch(const schedulers::EntryPointsSource& source) {
  Code code(Dialect::cpu);
  std::vector<Halide::Argument> declared = cpu::kernel_parameters();
  std::vector<Expr> arguments;
  arguments.reserve(declared.size());
  for (const Halide::Argument& each : declared)
    arguments.push_back(code.variable(each.name, each.type).expr());
  declared.insert(declared.begin(), cpu::parameter("number", Halide::Int(32)));
  const Value number = code.variable("number", Halide::Int(32));
  // Halving keeps the nesting, and the comparisons, few.
  const std::function<void(int, int)> choose = [&](int first, int end) {
    if (end - first == 1) return call_out(code, source.kernels[first], arguments);
    const int middle = (first + end) / 2;
    code.when(number < middle, [&] { choose(first, middle); });
    code.when(number >= middle, [&] { choose(middle, end); });
  };
  if (!source.kernels.empty()) choose(0, static_cast<int>(source.kernels.size()));
  return {source.kernel_switch, declared, code.finish(), Halide::LinkageType::External};
}

}  // namespace

std::string compile_entry_points(const schedulers::EntryPointsSource& source) {
  Halide::Module module("entry_points", cpu::target_for(source.architecture, source.system)
                                            .without_feature(Halide::Target::NoAsserts));
  for (const EntryFunction& function : source.functions)
    module.append(forwarding_function(function));
  if (!source.kernel_switch.empty()) module.append(kernel_switch(source));
  return cpu::compile_object(module);
}

}  // namespace sinter::codegen
