#include "targets/cache/compiling_target.h"

#include <algorithm>

#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "schedulers/rules/algorithm_library.h"
#include "targets/cache/captured_runs.h"
#include "targets/cache/code_generator.h"
#include "targets/cache/kernel_code.h"
#include "targets/cache/modules.h"
#include "targets/cache/plan_format.h"
#include "targets/host/counters.h"
#include "targets/host/host_cpu.h"
#include "targets/plan/build_plan.h"

namespace sinter::targets {
namespace {

constexpr std::size_t max_executables = 1024;
constexpr std::size_t max_kernels = 4096;

std::optional<Plan> read_plan(const DiskCache& disk, const Hash& key) {
  const std::optional<std::string> bytes = find_cached(disk, key);
  if (!bytes) return std::nullopt;
  try {
    return decode_plan(*bytes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

/// Runs the plan that the present winners give, so that whoever holds it gains from later tuning.
class CompilingTarget::CurrentExecutable final : public Executable {
 public:
  CurrentExecutable(CompilingTarget& target, const ir::Graph& graph, const Hash& graph_hash)
      : target_(target), graph_hash_(graph_hash) {
    follow_winners(graph);
  }

  std::vector<ir::StoragePtr> run(const ir::Graph& graph, std::span<const Argument> arguments,
                                  const ir::Bindings& bindings) const override {
    if (seen_stores_ != times_winners_stored || seen_settings_ != &settings())
      follow_winners(graph);
    if (RunCapture* capture = RunCapture::active)
      capture->add(target_, graph_hash_, graph, arguments, bindings);
    return current_.load()->run(graph, arguments, bindings);
  }

 private:
  void follow_winners(const ir::Graph& graph) const {
    const std::lock_guard lock(mutex_);
    const std::uint64_t stores = times_winners_stored;
    const Settings* present = &settings();
    const std::shared_ptr<const Winners> winners = stored_winners(target_.description_);
    std::shared_ptr<const Executable>& executable = by_digest_[winners->digest];
    if (!executable) executable = target_.load_or_build(graph, graph_hash_, winners);
    current_ = executable.get();
    seen_stores_ = stores;
    seen_settings_ = present;
  }

  CompilingTarget& target_;
  Hash graph_hash_;
  mutable std::atomic<const Executable*> current_;
  mutable std::atomic<std::uint64_t> seen_stores_;
  mutable std::atomic<const Settings*> seen_settings_;
  mutable Mutex mutex_;
  /// Earlier ones stay, because other threads may be running them.
  mutable std::map<Hash, std::shared_ptr<const Executable>> by_digest_;
};

CompilingTarget::CompilingTarget(const schedulers::DeviceDescription& description,
                                 const std::string& cache_folder)
    : description_(description),
      disk_(cache_folder),
      executables_(max_executables),
      kernels_(max_kernels) {}

std::shared_ptr<const Executable> CompilingTarget::executable_for(const ir::Graph& graph) {
  const Hash graph_hash = hash_of(graph);
  return executables_.get(graph_hash, [&] {
    return std::make_shared<const CurrentExecutable>(*this, graph, graph_hash);
  });
}

std::shared_ptr<const Executable> CompilingTarget::load_or_build(
    const ir::Graph& graph, const Hash& graph_hash, const std::shared_ptr<const Winners>& winners) {
  const Hash key = hash_of(std::string_view("plan"), own_build(), code_generator().build(),
                           description_, graph_hash, winners->digest,
                           schedulers::hash_of_choices(description_.algorithm_libraries, graph));
  if (const std::optional<Plan> plan = read_plan(disk_, key)) {
    if (std::optional<LoadedKernels> kernels = kernels_for(*plan, {})) {
      counters.plans_loaded.add();
      return make_executable(graph, *plan, std::move(*kernels));
    }
  }
  // Folded constants are cached for every caller, so they must not follow this one's mode.
  const DefaultFloatMode float_mode;
  const BuiltPlan built = build_plan(graph, description_, {.winners = winners});
  counters.plans_built.add();
  auto executable = make_executable(graph, built.plan, kernels_of(built));
  // A library may object for a passing reason, such as a lack of memory or of one of its parts.
  if (built.report.declined.empty()) disk_.write(key, encode_plan(built.plan));
  return executable;
}

LoadedKernels CompilingTarget::kernels_of(const BuiltPlan& built) {
  std::optional<LoadedKernels> kernels = kernels_for(built.plan, built.sources);
  if (!kernels) fail_internal("a new plan lacks the sources of its kernels");
  return std::move(*kernels);
}

std::optional<LoadedKernels> CompilingTarget::kernels_for(
    const Plan& plan, std::span<const schedulers::KernelSource> sources) {
  LoadedKernels kernels;
  std::vector<std::size_t> missing;
  for (const Hash& hash : plan.kernels) {
    kernels.push_back(kernels_.find(hash));
    if (!kernels.back()) missing.push_back(kernels.size() - 1);
  }
  get_kernels(missing.size(), [&](std::size_t task) {
    const std::size_t i = missing[task];
    kernels[i] = kernels_.get(plan.kernels[i], [&] {
      const std::optional<std::string> code =
          kernel_code(disk_, plan.kernels[i], sources.empty() ? nullptr : &sources[i]);
      return code ? load_kernel(*code) : nullptr;
    });
  });
  if (std::find(kernels.begin(), kernels.end(), nullptr) != kernels.end()) return std::nullopt;
  return kernels;
}

}  // namespace sinter::targets
