#include <sinter/aot.h>

#include <algorithm>
#include <array>

#include "frontend/core/graph_access.h"
#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "targets/aot/library.h"
#include "targets/target.h"

namespace sinter {
namespace {

using schedulers::Architecture;

constexpr std::array<std::string_view, 6> cpu_names{"x86-64", "baseline", "avx2",
                                                    "avx512", "aarch64",  "wasm32"};
constexpr std::array<std::string_view, 3> os_names{"linux", "windows", "macos"};
/// The size of GPU that reductions are split for: that of an H100. Any other runs the same code.
constexpr int planned_multiprocessors = 132;

std::vector<Architecture> architectures_of(Cpu cpu) {
  switch (cpu) {
    case Cpu::baseline: return {Architecture::x86_64};
    case Cpu::avx2: return {Architecture::x86_64_avx2};
    case Cpu::avx512: return {Architecture::x86_64_avx512};
    case Cpu::aarch64: return {Architecture::aarch64};
    case Cpu::wasm32: return {Architecture::wasm32};
    case Cpu::x86_64: break;
  }
  return {Architecture::x86_64, Architecture::x86_64_avx2, Architecture::x86_64_avx512};
}

schedulers::System system_of(Os os) {
  switch (os) {
    case Os::windows: return schedulers::System::windows;
    case Os::macos: return schedulers::System::macos;
    case Os::gnu_linux: break;
  }
  return schedulers::System::gnu_linux;
}

targets::aot::Platform platform_of(const LibraryOptions& options) {
  targets::aot::Platform platform{.system = system_of(options.os)};
  if (options.threads && (*options.threads < 1 || *options.threads > max_threads)) {
    fail("expected 1 to {} threads, got {}", max_threads, *options.threads);
  }
  if (!ir::traits_of(options.device).has_plans)
    fail("the {} device has no kernels; choose cpu, cuda or vulkan", options.device);
  if (const auto architecture = targets::family_of(options.device).library_architecture) {
    if (options.cpu == Cpu::aarch64 || options.cpu == Cpu::wasm32) {
      fail("a library for a GPU needs an x86-64 host, not {}", options.cpu);
    }
    platform.architectures = {*architecture};
    platform.workers = planned_multiprocessors;
  } else {
    platform.architectures = architectures_of(options.cpu);
    platform.workers = options.threads.value_or(
        options.cpu == Cpu::wasm32 ? 1 : targets::describe(options.device).workers);
  }
  return platform;
}

}  // namespace

Cpu parse_cpu(std::string_view name) {
  if (name == "x86_64") return Cpu::x86_64;
  if (name == "arm64") return Cpu::aarch64;
  const auto* found = std::find(cpu_names.begin(), cpu_names.end(), name);
  if (found == cpu_names.end()) {
    fail("expected the processor x86-64, baseline, avx2, avx512, aarch64 or wasm32, got \"{}\"",
         name);
  }
  return static_cast<Cpu>(found - cpu_names.begin());
}

std::string to_string(Cpu cpu) {
  return std::string(cpu_names.at(static_cast<std::size_t>(cpu)));
}

Os parse_os(std::string_view name) {
  const auto* found = std::find(os_names.begin(), os_names.end(), name);
  if (found == os_names.end())
    fail("expected the operating system linux, windows or macos, got \"{}\"", name);
  return static_cast<Os>(found - os_names.begin());
}

std::string to_string(Os os) {
  return std::string(os_names.at(static_cast<std::size_t>(os)));
}

LibraryFiles write_library(const Graph& graph, const std::filesystem::path& folder,
                           const std::string& name, const LibraryOptions& options) {
  return write_library(std::vector{EntryPoint{"run", graph}}, folder, name, options);
}

LibraryFiles write_library(const std::vector<EntryPoint>& entry_points,
                           const std::filesystem::path& folder, const std::string& name,
                           const LibraryOptions& options) try {
  LibraryFiles files{folder / (name + ".h"), folder / ("lib" + name + ".a")};
  if (options.weights == WeightsMode::file) files.weights = folder / (name + ".weights");
  targets::aot::LibraryRequest request{.name = name,
                                       .platform = platform_of(options),
                                       .header = files.header,
                                       .archive = files.archive,
                                       .weights = files.weights.value_or(""),
                                       .rounds_products = options.bf16_products};
  for (const EntryPoint& entry : entry_points) {
    request.graphs.push_back({entry.name, &frontend::GraphAccess::get(entry.graph)});
  }
  const targets::aot::LibrarySizes sizes = targets::aot::write_library(request);
  files.arena_bytes = sizes.arena_bytes;
  files.state_bytes = sizes.state_bytes;
  files.weights_bytes = sizes.weights_bytes;
  return files;
} catch (const Error& error) {
  fail("cannot compile the library {}: {}", name, error.what());
}

}  // namespace sinter
