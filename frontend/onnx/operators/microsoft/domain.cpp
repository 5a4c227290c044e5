#include "frontend/onnx/operators/microsoft/support.h"

namespace sinter::onnx {

Operators microsoft_operators() {
  return joined_tables({microsoft::attention_operators, microsoft::block_operators,
                        microsoft::fused_operators, microsoft::integer_operators,
                        microsoft::norm_operators});
}

}  // namespace sinter::onnx
