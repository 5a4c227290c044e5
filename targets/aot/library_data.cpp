#include "targets/aot/library_data.h"

#include <algorithm>

#include "targets/aot/data_object.h"

namespace sinter::targets::aot {
namespace {

using runtime::library::Description;
using runtime::library::StoredKernel;
using runtime::library::StoredProgram;

class DataWriter {
 public:
  /// Gives its place.
  template <class Items>
  std::uint64_t add(const Items& items) {
    bytes_.resize(aligned(std::ssize(bytes_), 8));
    const std::size_t place = bytes_.size();
    for (const auto& item : items) append(bytes_, item);
    return place;
  }

  StoredProgram add_program(const LibraryProgram& given) {
    const WrittenProgram& program = given.written;
    return {add(program.instructions), add(program.operands), program.slots, program.most_operands,
            static_cast<std::uint64_t>(given.arguments)};
  }

  Pieces finish(Description description, const Pieces& weights) {
    bytes_.resize(aligned(std::ssize(bytes_), data_alignment));
    description.embedded_weights = bytes_.size();
    std::string head;
    append(head, description);
    Pieces data;
    data.add(bytes_.replace(0, head.size(), head));
    data.add(weights);
    return data;
  }

 private:
  std::string bytes_ = std::string(sizeof(Description), '\0');
};

runtime::CpuLevel level_of(Architecture architecture) {
  return architecture == Architecture::x86_64_avx512 ? runtime::CpuLevel::avx512
         : architecture == Architecture::x86_64_avx2 ? runtime::CpuLevel::avx2
                                                     : runtime::CpuLevel::baseline;
}

}  // namespace

Pieces library_data(const LibraryParts& library) {
  const Platform& platform = library.platform;
  DataWriter data;
  std::vector<StoredProgram> programs;
  for (const Function& function : library.functions) {
    std::vector<StoredProgram> own;
    own.reserve(function.programs.size());
    for (const LibraryProgram& program : function.programs)
      own.push_back(data.add_program(program));
    for (std::size_t level = 0; level < platform.architectures.size(); ++level) {
      const StoredProgram plain = own[std::min(level, own.size() - 1)];
      programs.push_back(plain);
      for (const schedulers::Dots dots : schedulers::all_dots) {
        const auto found = function.with_dots.find(dots);
        const bool has_own = found != function.with_dots.end() &&
                             architecture_with(dots) == platform.architectures[level];
        programs.push_back(has_own ? data.add_program(found->second) : plain);
      }
    }
  }
  const bool uses_tiles = std::ranges::any_of(library.functions, [](const Function& function) {
    return function.with_dots.contains(schedulers::Dots::amx);
  });
  Description description{
      .programs = data.add(programs),
      .first_level = static_cast<std::uint32_t>(level_of(platform.architectures[0])),
      .levels = static_cast<std::uint32_t>(platform.architectures.size()),
      .workers = static_cast<std::uint64_t>(platform.workers),
      .uses_tiles = uses_tiles ? 1U : 0U,
      .mark_state_lost = data.add_program(library.mark_state_lost)};
  if (platform.is_gpu()) {
    std::vector<StoredKernel> kernels;
    kernels.reserve(library.kernels.size());
    for (const Kernel& kernel : library.kernels) {
      kernels.push_back({data.add(kernel.code + '\0'), kernel.code.size(),
                         static_cast<std::uint64_t>(kernel.shared_bytes),
                         kernel.can_be_split ? 1U : 0U});
    }
    description.check_weights = data.add_program(library.check_weights);
    description.device_weights_bytes = library.stored.shared_bytes;
    description.kernels = data.add(kernels);
    description.kernel_count = kernels.size();
    description.vulkan_needs = library.vulkan_needs;
  }
  return data.finish(description, library.embeds_weights ? library.stored.weights : Pieces());
}

}  // namespace sinter::targets::aot
