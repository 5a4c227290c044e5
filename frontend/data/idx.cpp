#include "graph/io/idx.h"

#include <sinter/data.h>
#include <sinter/runtime.h>

#include "frontend/data/host.h"
#include "graph/support/fail.h"

namespace sinter::data {

Tensor load_idx(const std::filesystem::path& path, std::optional<Device> device) {
  return as_tensor(ir::read_idx(path)).to(device ? *device : default_device());
}

Dataset from_idx(const std::filesystem::path& images, const std::filesystem::path& labels) {
  const ir::StoredTensor pixels = ir::read_idx(images);
  const auto [type, classes] = ir::read_idx(labels);
  if (type.shape.rank() != 1 || !is_integer(type.dtype))
    fail("from_idx: expected integer labels of rank 1 in '{}', got {}", labels.string(), type);
  if (pixels.type.shape.empty() || pixels.type.shape[0] != type.shape[0]) {
    fail("from_idx: '{}' has {} labels, but '{}' holds {}", labels.string(), type.shape[0],
         images.string(), pixels.type);
  }
  return from_tensors({as_tensor(pixels), widened(classes->address(), type.dtype, type.shape)});
}

}  // namespace sinter::data
