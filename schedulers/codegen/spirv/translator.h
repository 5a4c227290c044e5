#pragma once

#include <unordered_map>

#include "schedulers/codegen/spirv/memory.h"

namespace sinter::codegen::spirv {

/// Turns the loop IR that the GPU templates write into SPIR-V, one lane at a time. Throws for what
/// they never write.
class Translator {
 public:
  Translator(Module& module, Memories memories)
      : module_(module), scalars_(module), memories_(memories) {}

  /// Gives a value to a variable, or an address to a buffer.
  void define(const std::string& name, Id value) { values_[name] = {value}; }
  void translate(const Halide::Internal::Stmt& statement);

 private:
  Words lanes_of(const Halide::Expr& expr);
  Id scalar(const Halide::Expr& expr) { return lanes_of(expr).at(0); }
  Words for_each_lane(const std::vector<Halide::Expr>& operands,
                      const std::function<Id(const Words&)>& compute);
  Id atomic(const Halide::Internal::Call& call);
  Words call(const Halide::Internal::Call& call);
  Words load(const Halide::Internal::Load& load);
  void store(const Halide::Internal::Store& store);
  void allocate(const Halide::Internal::Allocate& block);
  Memories::Place place_of(const std::string& buffer, Id index) const;

  Module& module_;
  Scalars scalars_;
  Memories memories_;
  std::unordered_map<std::string, Words> values_;
  /// Each element of a local array is a variable of its own, which keeps it in a register.
  std::unordered_map<std::string, Words> locals_;
  std::string shared_name_;
};

}  // namespace sinter::codegen::spirv
