#include "graph/storage.h"

#include <cstdlib>

#include "graph/support/fail.h"

namespace sinter::ir {
namespace {

class HostStorage final : public Storage {
 public:
  HostStorage(void* address, std::size_t bytes) : Storage(Device::cpu(), address, bytes) {}
  ~HostStorage() override { std::free(address()); }
};

}  // namespace

StoragePtr allocate_host(std::size_t bytes) {
  void* address = std::aligned_alloc(64, (bytes / 64 + 1) * 64);
  if (address == nullptr) fail("out of host memory: cannot allocate {} bytes", bytes);
  return std::make_shared<HostStorage>(address, bytes);
}

}  // namespace sinter::ir
