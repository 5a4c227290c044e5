#include "targets/aot/vulkan_parts.h"

#include "graph/support/fail.h"
#include "graph/support/spirv.h"

namespace sinter::targets::aot {
namespace {

using runtime::library::VulkanNeeds;
using Trouble = runtime::library::VulkanTrouble;

constexpr const char* context_text = R"(
/* Start from all zeros, and set what you need. Each function submits its work, and waits for it.
   A context, with its copies, takes one call at a time. */
typedef struct @_context {
  /* Device memory: @_ARENA_BYTES, or what the call needs, aligned to 16. It keeps nothing between
     calls. */
  @_address arena;
  /* Device memory: @_STATE_BYTES, aligned to 16, and set up by @_state_init. */
  @_address state;
  /* Host memory: the contents of a weights file, aligned to 8 at least, and their size. Null stands
     for the embedded weights, if there are any. Only @_load and @_state_init read them. */
  const void* weights;
  size_t weights_bytes;
  /* Read by @_load. If it is null, the library opens the best device by itself. */
  const @_device* device;
  /* While this is 0, a bad index is reported. If it is device memory that holds an int32_t of 0, a
     bad index makes that nonzero instead, and it is then up to you to reset the state. */
  @_address index_error;
  /* Set by @_load. Copies of a context share it; unload only one of them. */
  void* loaded;
} @_context;

/* Loads the kernels and copies the weights to the device, unless that was done. The first call of any
   other function does this too. To change the weights, unload first. */
int @_load(@_context* context);
/* Frees what was loaded, and all that @_allocate gave. */
int @_unload(@_context* context);

/* Device memory, for a program that has no Vulkan code of its own. */
int @_allocate(@_context* context, size_t bytes, @_address* address);
int @_free(@_context* context, @_address address);
int @_upload(@_context* context, @_address destination, const void* source, size_t bytes);
int @_download(@_context* context, void* destination, @_address source, size_t bytes);

/* Gives context->state its initial values. The block can then be copied or stored as bytes. */
int @_state_init(@_context* context);
)";

}  // namespace

void note_vulkan_needs(LibraryParts& library) {
  VulkanNeeds& needs = library.vulkan_needs;
  for (Kernel& kernel : library.kernels) {
    const SpirvSummary summary = summarize_spirv(kernel.code);
    kernel.can_be_split = summary.takes_first_block;
    needs.bytes |= summary.uses_bytes;
    needs.halves |= summary.uses_halves;
    needs.f64 |= summary.uses_f64;
    needs.shared_bytes = std::max<std::uint32_t>(needs.shared_bytes, summary.shared_bytes);
  }
}

std::string vulkan_context_text(const VulkanNeeds& needs) {
  return text(R"(
/* A VkDeviceAddress. */
typedef uint64_t @_address;

/* A Vulkan 1.2 device of the caller's, and one of its queues that can compute. It must have these
   features enabled: bufferDeviceAddress, shaderInt64{}{}{}. */
typedef struct @_device {{
  void* physical_device;
  void* device;
  void* queue;
  uint32_t queue_family;
}} @_device;
{})",
              needs.bytes ? ", storageBuffer8BitAccess" : "",
              needs.halves ? ", storageBuffer16BitAccess" : "", needs.f64 ? ", shaderFloat64" : "",
              context_text);
}

std::vector<std::pair<int, const char*>> vulkan_messages() {
  std::vector<std::pair<int, const char*>> messages{
      {1, "the Vulkan driver is out of host memory"},
      {2, "the Vulkan device is out of memory"},
      {3, "the Vulkan driver failed to start, or found no device"},
      {4, "the Vulkan device was lost"},
      {9, "no Vulkan driver is installed"},
      {Trouble::lacks_basics,
       "the device lacks Vulkan 1.2, buffer addresses, i64, NaN in f32, or workgroups of 256"},
      {Trouble::lacks_bytes, "the device lacks 8-bit storage, which bool, i8 and u8 need"},
      {Trouble::lacks_halves, "the device lacks 16-bit storage, which f16, bf16, i16 and u16 need"},
      {Trouble::lacks_f64, "the device lacks f64"},
      {Trouble::lacks_shared_memory, "the device has too little shared memory"},
      {Trouble::too_many_blocks, "a kernel needs more workgroups than the device allows"},
      {Trouble::not_allocated, "the address to free is not one that was allocated"},
      {Trouble::loops_cut,
       "a kernel's loops are too long for Mesa's lavapipe, which cut them short"}};
  for (auto& [code, message] : messages) code = runtime::status_of(Failure::vulkan_failed, code);
  return messages;
}

}  // namespace sinter::targets::aot
