#include "targets/vulkan/recording.h"

namespace sinter::targets::vulkan {
namespace {

constexpr VkPipelineStageFlags work_stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;

class Recorder : runtime::vulkan::Dispatcher<Api> {
 public:
  Recorder(const Context& context, const Recording& recording)
      : Dispatcher(context, recording.buffer, recording.arguments),
        context_(context),
        recording_(recording) {}

  void upload_table(VkDeviceSize bytes) const {
    const Region table = recording_.device_table->region();
    context_.set_table(recording_.arguments, table.buffer, table.offset);
    copy({.count = bytes, .source = recording_.host_table->region(), .destination = table});
  }

  /// Orders all that came before, in earlier submissions too, and all that follows.
  void order_all() const {
    barrier(work_stages, VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT, work_stages,
            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_UNIFORM_READ_BIT |
                VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
  }

  /// Cheaper, since kernels share their caches.
  void order_kernels() const {
    barrier(VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
            VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
            VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
  }

  void show_to_host() const {
    barrier(work_stages, VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
            VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  }

  void copy(const Command& command) const {
    const VkBufferCopy region{command.source.offset, command.destination.offset, command.count};
    context_.api.vkCmdCopyBuffer(recording_.buffer, command.source.buffer,
                                 command.destination.buffer, 1, &region);
  }

  void dispatch(const Command& command) {
    Dispatcher::dispatch(command.pipeline->handle(), command.table_offset, command.first_block,
                         command.count);
  }

 private:
  const Context& context_;
  const Recording& recording_;
};

}  // namespace

void record(const Context& context, const Recording& recording, const Batch& batch,
            VkQueryPool timestamps) {
  const Api& api = context.api;
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(api.vkBeginCommandBuffer(recording.buffer, &begin), "record commands");
  Recorder recorder(context, recording);
  if (!batch.table.empty()) recorder.upload_table(batch.table.size() * sizeof(std::uint64_t));
  recorder.order_all();

  std::uint32_t stamps = 0;
  const auto stamp = [&] {
    if (timestamps == VK_NULL_HANDLE) return;
    if (stamps == 0)
      api.vkCmdResetQueryPool(recording.buffer, timestamps, 0, batch.commands.size() + 1);
    api.vkCmdWriteTimestamp(recording.buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps,
                            stamps++);
    recorder.order_all();
  };
  // A copy may depend on a kernel that lies behind several barriers, so each must then order both.
  const bool has_copies = std::ranges::count(batch.commands, nullptr, &Command::pipeline) > 0;
  for (const Command& command : batch.commands) {
    stamp();
    if (command.needs_barrier) has_copies ? recorder.order_all() : recorder.order_kernels();
    command.pipeline != nullptr ? recorder.dispatch(command) : recorder.copy(command);
  }
  stamp();
  recorder.show_to_host();
  check(api.vkEndCommandBuffer(recording.buffer), "record commands");
}

}  // namespace sinter::targets::vulkan
