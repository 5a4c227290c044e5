#include "frontend/onnx/operators/ml/support.h"

namespace sinter::onnx {

Operators ml_operators() {
  return joined_tables({ml::feature_operators, ml::linear_operators, ml::tree_operators});
}

}  // namespace sinter::onnx
