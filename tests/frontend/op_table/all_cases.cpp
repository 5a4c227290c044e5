#include <list>

#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests {
namespace {

std::vector<std::vector<OpCase> (*)()>& row_makers() {
  static std::vector<std::vector<OpCase> (*)()> makers;
  return makers;
}

}  // namespace

cases::Rows::Rows(std::vector<OpCase> (*make)()) {
  row_makers().push_back(make);
}

const std::vector<const OpCase*>& op_cases() {
  static std::list<std::vector<OpCase>> groups;
  static const std::vector<const OpCase*> table = [] {
    std::vector<const OpCase*> rows;
    for (const auto make : row_makers()) {
      for (const OpCase& row : groups.emplace_back(make())) rows.push_back(&row);
    }
    return rows;
  }();
  return table;
}

std::vector<TensorSpec> input_specs(const OpCase& op_case, DType dtype) {
  std::vector<TensorSpec> specs;
  specs.reserve(op_case.inputs.size());
  for (const CaseInput& input : op_case.inputs) {
    specs.push_back({"x" + std::to_string(specs.size()), input.dtype.value_or(dtype), input.shape});
  }
  return specs;
}

}  // namespace sinter::tests
