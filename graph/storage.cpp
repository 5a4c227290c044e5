#include "graph/storage.h"

#include <sys/mman.h>

#include <cstdlib>

#include "graph/memory_account.h"
#include "graph/support/fail.h"

namespace sinter::ir {
namespace {

void* take_from_system(std::size_t bytes) {
  host_memory_account().make_room();
  const std::size_t alignment = bytes < huge_page ? 64 : huge_page;
  const std::size_t rounded = (bytes / alignment + 1) * alignment;
  void* address = std::aligned_alloc(alignment, rounded);
  if (address == nullptr) {
    host_memory_account().release();
    address = std::aligned_alloc(alignment, rounded);
  }
  if (address == nullptr) fail("out of host memory: cannot allocate {} bytes", bytes);
  // Otherwise filling it is mostly page faults.
  if (bytes >= huge_page) madvise(address, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  return address;
}

/// The charge is a base class, so that it comes before the memory.
class HostStorage final : private MemoryCharge, public Storage {
 public:
  explicit HostStorage(std::size_t bytes)
      : MemoryCharge(host_memory_account(), bytes),
        Storage(Device::cpu(), take_from_system(bytes), bytes) {
    confirm();
  }
  ~HostStorage() override { std::free(address()); }
};

}  // namespace

StoragePtr allocate_host(std::size_t bytes) {
  return std::make_shared<HostStorage>(bytes);
}

}  // namespace sinter::ir
