#include "targets/cpu/cpu_target.h"

#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "targets/cache/compiling_target.h"
#include "targets/cpu/cpu_executable.h"
#include "targets/cpu/libraries/host_library.h"
#include "targets/cpu/object_loader.h"
#include "targets/host/host_cpu.h"
#include "targets/host/host_memory.h"

namespace sinter::targets {
namespace {

class ObjectKernel final : public LoadedKernel {
 public:
  explicit ObjectKernel(const std::string& code) : object_(code, schedulers::kernel_symbol) {}
  schedulers::CpuKernel entry() const {
    return reinterpret_cast<schedulers::CpuKernel>(object_.entry());
  }

  std::span<const std::byte> host_code() const override { return object_.image(); }

 private:
  LoadedObject object_;
};

class CpuTarget final : public CompilingTarget {
 public:
  using CompilingTarget::CompilingTarget;

  ir::StoragePtr upload(std::span<const std::byte> bytes) override { return copy_to_host(bytes); }
  void download(const ir::Storage& storage, std::span<std::byte> bytes) override {
    copy_from_host(storage, bytes);
  }
  void synchronize() override {}

  std::shared_ptr<const LoadedKernel> load_kernel(const std::string& code) override {
    return std::make_shared<ObjectKernel>(code);
  }

  std::shared_ptr<const Executable> make_executable(const ir::Graph& graph, const Plan& plan,
                                                    LoadedKernels kernels) override {
    std::vector<schedulers::CpuKernel> entries;
    for (const auto& kernel : kernels) {
      entries.push_back(dynamic_cast<const ObjectKernel&>(*kernel).entry());
    }
    return std::make_shared<CpuExecutable>(graph, plan, description().workers, std::move(entries),
                                           std::make_shared<LoadedKernels>(std::move(kernels)),
                                           description().algorithm_libraries);
  }
};

schedulers::DeviceDescription describe_cpu(int /*index*/) {
  schedulers::DeviceDescription description = describe_host();
  description.algorithm_libraries = host_libraries();
  return description;
}

Target& host_target(int /*index*/) {
  const ForkGuard guard;
  static Target& target = *new CpuTarget(describe_cpu(0), fixed_settings().cache_dir);
  return target;
}

std::string summary_of_host(int /*index*/) {
  const schedulers::DeviceDescription host = describe_host();
  const char* vectors = host.architecture == schedulers::Architecture::x86_64_avx512 ? "AVX-512"
                        : host.architecture == schedulers::Architecture::x86_64_avx2 ? "AVX2"
                                                                                     : "SSE2";
  return text("x86-64 with {}, {} thread{}{}", vectors, host.workers, host.workers == 1 ? "" : "s",
              schedulers::summary_of(host_libraries()));
}

}  // namespace

constinit const DeviceFamily cpu_family{.kind = Device::Kind::cpu,
                                        .target = host_target,
                                        .describe = describe_cpu,
                                        .summary = summary_of_host};

std::unique_ptr<Target> make_cpu_target(const schedulers::DeviceDescription& description,
                                        const std::string& cache_folder) {
  return std::make_unique<CpuTarget>(description, cache_folder);
}

}  // namespace sinter::targets
