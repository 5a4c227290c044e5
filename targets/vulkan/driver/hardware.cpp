#include "targets/vulkan/driver/hardware.h"

#include <algorithm>

#include "graph/support/fail.h"
#include "schedulers/rules/schedule.h"

namespace sinter::targets::vulkan {
namespace {

using runtime::vulkan::Lack;

static_assert(runtime::vulkan::block_threads == schedulers::gpu_block_threads);

const char* words_for(Lack lack) {
  switch (lack) {
    case Lack::version: return "Vulkan 1.2";
    case Lack::compute_queue: return "a compute queue";
    case Lack::buffer_addresses: return "buffer device addresses";
    case Lack::i64: return "i64, in which kernels compute their addresses";
    case Lack::special_floats: return "infinities and NaN in f32";
    case Lack::workgroups: return "workgroups of 256 threads";
    case Lack::nothing: break;
  }
  return "nothing";
}

std::vector<Hardware> find_hardware() {
  const Api& api = system_api();
  std::vector<Hardware> all;
  check(runtime::vulkan::examine_all(api, api.instance,
                                     [&](const auto& found) { all.push_back({found, api}); }),
        "list the Vulkan devices");
  std::ranges::stable_sort(all, std::greater(), &Hardware::merit);
  return all;
}

}  // namespace

const std::vector<Hardware>& list_hardware() {
  static const auto& all = *new std::vector(find_hardware());
  return all;
}

const Hardware& usable_hardware(int index) {
  const std::vector<Hardware>& all = list_hardware();
  if (all.empty()) fail("the Vulkan drivers found no device");
  if (static_cast<std::size_t>(index) >= all.size())
    fail("the Vulkan devices are numbered 0 to {}", all.size() - 1);
  if (all[index].lack != Lack::nothing)
    fail("{} lacks {}", all[index].properties.deviceName, words_for(all[index].lack));
  return all[index];
}

}  // namespace sinter::targets::vulkan
