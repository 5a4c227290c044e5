#include "targets/cuda/ptx_kernel.h"

#include <array>

#include "graph/support/fail.h"
#include "schedulers/codegen/entry.h"
#include "targets/host/counters.h"
#include "targets/host/small_array.h"
#include "targets/runtime/cuda/launch.h"

namespace sinter::targets::cuda {
namespace {

struct DestroyLink {
  void operator()(CUlinkState link) const { driver().cuLinkDestroy.unchecked(link); }
};

std::string assemble(std::string ptx) {
  std::array<char, 4096> log{};
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // A number is passed in place of the pointer to it.
  std::array<void*, 2> values{log.data(), address_of(log.size() - 1)};
  try {
    CUlinkState link = nullptr;
    driver().cuLinkCreate(options.size(), options.data(), values.data(), &link);
    const std::unique_ptr<CUlinkState_st, DestroyLink> owner(link);
    driver().cuLinkAddData(link, CU_JIT_INPUT_PTX, ptx.data(), ptx.size() + 1, "kernel", 0, nullptr,
                           nullptr);
    void* code = nullptr;
    std::size_t bytes = 0;
    driver().cuLinkComplete(link, &code, &bytes);
    return {static_cast<const char*>(code), bytes};
  } catch (const Error& error) {
    fail("{}{}{}", error.what(), log[0] == '\0' ? "" : "\n", log.data());
  }
}

std::string machine_code(const Context& context, const std::string& ptx, DiskCache& cache) {
  const Platform platform = platform_of(context.handle());
  const Hash key = hash_of(std::string_view("cubin"), platform.driver, platform.capability,
                           std::string_view(ptx));
  if (std::optional<std::string> code = find_cached(cache, key)) return std::move(*code);
  std::string code = assemble(ptx);
  counters.kernels_assembled.add();
  cache.write(key, code);
  return code;
}

static_assert(std::string_view(runtime::cuda::kernel_symbol) == schedulers::kernel_symbol);

runtime::cuda::KernelCall call_of(const Launch& launch) {
  return {.function = launch.kernel->function(),
          .blocks = launch.blocks,
          .threads = launch.threads,
          .shared_bytes = launch.shared_bytes,
          .words = launch.words.data(),
          .parameters = launch.is_table ? 1 : static_cast<std::uint32_t>(launch.words.size()),
          .starts_early = launch.kernel->starts_early()};
}

}  // namespace

void PtxKernel::Unload::operator()(CUmodule module) const {
  context->clean_up([&] {
    context->wait_for_all_queues();
    driver().cuModuleUnload(module);
  });
}

PtxKernel::PtxKernel(const Context& context, const std::string& ptx, DiskCache& cache)
    : module_(nullptr, Unload{&context}),
      starts_early_(ptx.find(schedulers::early_start_mark) != std::string::npos &&
                    captures_dependent_launches(platform_of(context.handle()).driver)) {
  const Context::Scope scope(context);
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, machine_code(context, ptx, cache).data());
  module_.reset(module);
  driver().cuModuleGetFunction(&function_, module, schedulers::kernel_symbol);
  // A launch gets more than 48 KiB of shared memory only if the function has asked for it.
  int static_bytes = 0;
  driver().cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function_);
  driver().cuFuncSetAttribute(
      function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
      attribute(context.handle(), CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
          static_bytes);
}

void Launch::enqueue(CUstream stream) const {
  try {
    runtime::cuda::launch(driver().cuLaunchKernelEx, call_of(*this), stream);
  } catch (const Error& error) {
    fail("{} (for {} blocks of {} threads, with {} bytes of shared memory and {} parameters)",
         error.what(), blocks, threads, shared_bytes, words.size());
  }
}

void Launch::put_in(CUgraphExec graph, CUgraphNode node) const {
  const runtime::cuda::KernelCall call = call_of(*this);
  SmallArray<void*> parameters(call.parameters);
  const CUDA_KERNEL_NODE_PARAMS settings{
      kernel->function(),
      static_cast<unsigned>(blocks),
      1,
      1,
      threads,
      1,
      1,
      shared_bytes,
      runtime::cuda::point_to_parameters(call, parameters.data())};
  driver().cuGraphExecKernelNodeSetParams(graph, node, &settings);
}

}  // namespace sinter::targets::cuda
