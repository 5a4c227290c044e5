#pragma once

#include <cstdint>
#include <map>

#include "frontend/onnx/format/model.h"

namespace sinter::onnx {

/// The nodes of whose first result only some leading rows are ever used, and how many. Detectors
/// suppress without a limit, and then keep the best few boxes.
std::map<const NodeProto*, std::int64_t> used_rows(const Model& model);

}  // namespace sinter::onnx
