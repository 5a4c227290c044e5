#include <sinter/inspect.h>

#include <ostream>

#include "frontend/core/evaluate.h"
#include "frontend/core/record.h"
#include "graph/control.h"
#include "graph/value_text.h"
#include "targets/target.h"

namespace sinter {

std::string to_string(const Tensor& tensor) {
  const frontend::LazyNode& node = frontend::node_of(tensor);
  if (node.type.shape.empty() && !is_complex(node.type.dtype)) {
    const ir::Scalar value = frontend::read_scalar(tensor);
    return ir::value_text(node.type, &value.bits);
  }
  const ir::StoragePtr storage = frontend::storage_of(tensor);
  std::vector<std::byte> elements(node.type.bytes().value());
  if (!elements.empty()) targets::target_for(node.device).download(*storage, elements);
  return ir::value_text(node.type, elements.data());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

void debug_print(std::string_view label, const Tensor& value, SourceLocation location) {
  const frontend::OpCall call("debug_print", location);
  const Tensor print = frontend::TensorAccess::make(frontend::make_node(
      ir::Op::print, {value}, ir::PrintAttributes{std::string(label)}, ir::control_type()));
  frontend::keep_in_step({&print, 1});
}

}  // namespace sinter
