#include "targets/aot/objects.h"

#include <set>

#include "graph/support/settings.h"
#include "targets/aot/data_object.h"
#include "targets/aot/library_data.h"
#include "targets/aot/runtime_object.h"
#include "targets/aot/vulkan_parts.h"
#include "targets/cache/code_generator.h"
#include "targets/cache/kernel_code.h"

namespace sinter::targets::aot {
namespace {

using schedulers::EntryPointsSource;
using Parameter = EntryPointsSource::Function::Parameter;

std::string generate(const schedulers::CodeSource& source) {
  std::string code;
  run_on_large_stacks(1, [&](std::size_t /*task*/) { code = code_generator().generate(source); });
  return code;
}

EntryPointsSource entry_points_of(const LibraryParts& library, const std::string& prefix) {
  const Platform& platform = library.platform;
  EntryPointsSource source{platform.host(), platform.system};
  for (int number = 0; const Function& function : library.functions) {
    const int first_size = function.takes_context ? 1 : 0;
    std::vector parameters(first_size + function.programs[0].arguments, Parameter::pointer);
    std::fill_n(parameters.begin() + first_size, function.sizes, Parameter::word);
    source.functions.push_back({library.name + "_" + function.name, parameters,
                                prefix + (function.takes_context ? "call" : "measure"), number++});
  }
  // The host of a GPU passes a pointer as it does a word.
  const auto add_runtime_function = [&](const std::string& name, int words) {
    source.functions.push_back(
        {library.name + "_" + name, std::vector(words, Parameter::word), prefix + name});
  };
  if (platform.is_gpu()) {
    add_runtime_function("load", 1);
    add_runtime_function("unload", 1);
  } else {
    source.kernel_switch = prefix + "kernel";
    for (const Kernel& kernel : library.kernels) source.kernels.push_back(kernel.symbol);
  }
  if (platform.is_vulkan()) {
    add_runtime_function("allocate", 3);
    add_runtime_function("free", 2);
    add_runtime_function("upload", 4);
    add_runtime_function("download", 4);
  }
  return source;
}

}  // namespace

std::vector<ObjectFile> make_objects(LibraryParts& library,
                                     const std::vector<schedulers::KernelSource>& sources) {
  const Platform& platform = library.platform;
  const std::string prefix = runtime_prefix(library.name);
  const std::string stack_probe = prefix + "probe_stack";
  const bool is_windows = platform.system == System::windows;
  std::vector<ObjectFile> objects;
  const auto add = [&](std::string name, std::vector<std::string> symbols, std::string code) {
    if (is_windows) redirect_stack_probe(code, stack_probe);
    objects.push_back({std::move(name), std::move(symbols)});
    objects.back().contents.add(std::move(code));
  };

  const EntryPointsSource entry_points = entry_points_of(library, prefix);
  std::vector<std::string> exported;
  std::set<std::string> of_runtime;
  for (const EntryPointsSource::Function& function : entry_points.functions) {
    exported.push_back(function.symbol);
    of_runtime.insert(function.target);
  }
  if (!platform.is_gpu()) exported.push_back(entry_points.kernel_switch);
  if (is_windows) of_runtime.insert(stack_probe);
  add("functions.o", exported, generate(&entry_points));
  add("runtime.o", {of_runtime.begin(), of_runtime.end()},
      runtime_object(platform.runtime_name(library.has_matmul), prefix));

  DiskCache disk(settings().cache_dir);
  get_kernels(sources.size(), [&](std::size_t i) {
    library.kernels[i].code = *kernel_code(disk, hash_of(sources[i]), &sources[i]);
  });
  for (std::size_t i = 0; i < sources.size() && !platform.is_gpu(); ++i)
    add(text("kernel{}.o", i), {sources[i].symbol}, std::move(library.kernels[i].code));
  if (platform.is_vulkan()) {
    const schedulers::CopyKernelSource copy;
    library.kernels.push_back({.code = generate(&copy)});
    note_vulkan_needs(library);
  }
  objects.push_back(
      {"data.o", {prefix + "data"}, data_object(platform, prefix + "data", library_data(library))});
  return objects;
}

}  // namespace sinter::targets::aot
