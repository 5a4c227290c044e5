#pragma once

#include <Halide.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "schedulers/rules/dots.h"

/// Schedules are written straight in Halide's loop IR, through the thin layer in this file.
namespace sinter::codegen {

using Halide::Expr;
using Halide::Type;

class Code;

/// A scalar or vector that the kernel has computed. Each operation on values is emitted at once
/// under a name, so sharing is explicit and no expression grows into a tree.
class Value {
 public:
  Value() = default;
  Value(Code& code, Expr expr) : code_(&code), expr_(std::move(expr)) {}

  bool is_defined() const { return expr_.defined(); }
  Code& code() const { return *code_; }
  const Expr& expr() const { return expr_; }
  Type type() const { return expr_.type(); }
  int lanes() const { return type().lanes(); }

  /// A scalar constant of this value's element type.
  template <class Number>
  Value constant(Number number) const {
    if constexpr (std::is_floating_point_v<Number>) {
      return {*code_,
              Halide::Internal::make_const(type().element_of(), static_cast<double>(number))};
    } else {
      return {*code_,
              Halide::Internal::make_const(type().element_of(), static_cast<std::int64_t>(number))};
    }
  }

 private:
  Code* code_ = nullptr;
  Expr expr_;
};

/// A pointer that the kernel knows by name. Differently named ones never overlap. Indices count
/// elements of the type loaded or stored.
struct Memory {
  std::string name;
};

/// What the statements are compiled to. `expression` makes none: each value is a plain Expr that
/// can define a Func for any target. Its only memory is single cells, and its only loops have
/// constant counts.
enum class Dialect : std::uint8_t { cpu, ptx, spirv, expression };

/// The statements of one kernel, in the order in which they are emitted.
class Code {
 public:
  explicit Code(Dialect dialect, int capability = 0)
      : dialect_(dialect), capability_(capability), blocks_(1) {}

  Dialect dialect() const { return dialect_; }
  bool is_gpu() const { return dialect_ == Dialect::ptx || dialect_ == Dialect::spirv; }
  bool is_expression() const { return dialect_ == Dialect::expression; }
  /// Whether this is PTX with the instructions of compute capability 8.0.
  bool has_bf16_instructions() const { return capability_ >= 80; }
  /// Whether the C library's sine and cosine are right for any angle. MinGW's are not.
  bool has_library_sines() const { return has_library_sines_; }
  void shun_library_sines() { has_library_sines_ = false; }
  schedulers::Dots dots() const { return dots_; }
  void use_dots(schedulers::Dots dots) { dots_ = dots; }
  /// On a CPU: whether one instruction adds four products of bytes.
  bool has_byte_dots() const { return dots_ != schedulers::Dots::none; }
  /// Whether that takes two signed words, and not one of each kind.
  bool has_signed_byte_dots() const { return dots_ == schedulers::Dots::neon; }
  Value let(const Expr& expr);
  /// An i64 constant, the type of all indices.
  Value index(std::int64_t value) {
    return {*this, Halide::Internal::make_const(Halide::Int(64), value)};
  }
  Value variable(const std::string& name, Type type) {
    return {*this, Halide::Internal::Variable::make(type, name)};
  }
  void emit(const Halide::Internal::Stmt& statement) { blocks_.back().emplace_back(statement); }

  /// Runs `body` for 0 <= i < count, where count is below 2^31.
  void repeat(const Value& count, const std::function<void(const Value&)>& body);
  /// Runs `body(start, size)` over consecutive pieces of at most `piece` that make up `count`.
  void in_pieces(const Value& count, std::int64_t piece,
                 const std::function<void(const Value&, const Value&)>& body);
  /// Like `repeat`, for any count.
  void repeat_long(const Value& count, const std::function<void(const Value&)>& body);
  /// An undefined condition always holds.
  void when(const Value& condition, const std::function<void()>& body);

  /// Memory that lives to the end of the current block.
  Memory allocate(Type element, int count, Halide::MemoryType where = Halide::MemoryType::Stack);
  /// Names the memory at a 64-bit address.
  Memory memory_at(const Value& address);
  Value address_of(const Memory& memory);

  /// Neighbouring elements, as many as `type` or `value` has lanes. Lanes that a mask leaves out
  /// are not touched.
  Value load(const Memory& memory, Type type, const Value& index, const Value& mask = {});
  void store(const Memory& memory, const Value& index, const Value& value, const Value& mask = {});
  /// On a GPU: the same in the fewest instructions, for an index that is a multiple of the lanes.
  Value load_aligned(const Memory& memory, Type type, const Value& index);
  void store_aligned(const Memory& memory, const Value& index, const Value& value);
  /// On x86-64: stores whole, aligned cache lines without reading them first or keeping them.
  void stream(const Memory& memory, const Value& index, const Value& value);
  /// Asks for the cache line of an element, which need not exist. On a CPU, one that is not needed
  /// soon stays out of the first cache.
  void prefetch(const Memory& memory, Type element, const Value& index, bool is_needed_soon = true);
  enum class Atomic : std::uint8_t { add, max, min };
  /// In SPIR-V it is a call of this name, with the load of the element, the value and the `Atomic`.
  static constexpr const char* atomic_name = "atomic";
  /// On a GPU: combines an integer with an element at once, and gives what that was. Only PTX takes
  /// 64 bits, and then gives nothing.
  Value atomic(Atomic kind, const Memory& memory, bool is_shared, const Value& index,
               const Value& value);
  /// One element for each lane of `indices`.
  Value gather(const Memory& memory, Type element, const Value& indices);

  Halide::Internal::Stmt finish() { return close_block(); }

 private:
  struct Binding {
    std::string name;
    Expr value;
  };
  struct Allocation {
    std::string name;
    Type element;
    int count;
    Halide::MemoryType where;
  };
  using Block = std::vector<std::variant<Halide::Internal::Stmt, Binding, Allocation>>;

  std::string new_name(const char* prefix) { return prefix + std::to_string(names_++); }
  Expr pointer_to(const Memory& memory, Type element, const Value& index);
  Halide::Internal::Stmt nested(const std::function<void()>& body);
  Halide::Internal::Stmt close_block();

  Dialect dialect_;
  int capability_;
  bool has_library_sines_ = true;
  schedulers::Dots dots_ = schedulers::Dots::none;
  std::vector<Block> blocks_;
  /// In an expression: what each cell holds.
  std::map<std::string, Expr> cells_;
  int names_ = 0;
};

/// A mutable value, or an array of them. A single one ends up in registers.
class Cell {
 public:
  Cell() = default;
  Cell(Code& code, Type type) : Cell(code, type, code.allocate(type.element_of(), type.lanes())) {}
  Cell(Code& code, Type type, Memory array)
      : code_(&code), type_(type), memory_(std::move(array)) {}
  explicit Cell(const Value& initial) : Cell(initial.code(), initial.type()) { set(initial); }

  /// Without a slot, these use the first.
  Value get(const Value& slot = {}) const;
  void set(const Value& value, const Value& slot = {}) const;

 private:
  Value start_of(const Value& slot) const;

  Code* code_ = nullptr;
  Type type_;
  Memory memory_;
};

}  // namespace sinter::codegen
