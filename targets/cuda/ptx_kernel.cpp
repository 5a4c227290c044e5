#include "targets/cuda/ptx_kernel.h"

#include <array>
#include <limits>

#include "graph/support/fail.h"
#include "schedulers/codegen/entry.h"

namespace sinter::targets::cuda {
namespace {

constexpr std::int64_t max_blocks = std::numeric_limits<std::int32_t>::max();

CUmodule load_module(const std::string& ptx) {
  std::array<char, 4096> log{};
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  // A number is passed in place of the pointer to it.
  std::array<void*, 2> values{log.data(), address_of(log.size() - 1)};
  CUmodule module = nullptr;
  try {
    driver().cuModuleLoadDataEx(&module, ptx.c_str(), options.size(), options.data(),
                                values.data());
  } catch (const Error& error) {
    fail("{}{}{}", error.what(), log[0] == '\0' ? "" : "\n", log.data());
  }
  return module;
}

}  // namespace

void PtxKernel::Unload::operator()(CUmodule module) const {
  context->clean_up([&] {
    driver().cuStreamSynchronize(context->stream());
    driver().cuModuleUnload(module);
  });
}

PtxKernel::PtxKernel(const Context& context, const std::string& ptx)
    : module_(nullptr, Unload{&context}) {
  const Context::Scope scope(context);
  module_.reset(load_module(ptx));
  driver().cuModuleGetFunction(&function_, module_.get(), schedulers::kernel_symbol);
  // A launch gets more than 48 KiB of shared memory only if the function has asked for it.
  int static_bytes = 0;
  driver().cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function_);
  driver().cuFuncSetAttribute(
      function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
      attribute(context.handle(), CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
          static_bytes);
}

bool PtxKernel::enqueue(const PreparedLaunch& launch, const Frame& frame, CUstream stream) const {
  const std::int64_t blocks = frame.integer(launch.tasks);
  if (blocks <= 0) return false;
  if (blocks > max_blocks) {
    fail("a kernel needs {} blocks, and CUDA allows {}", blocks, max_blocks);
  }
  const std::size_t count = launch.arguments.size();
  SmallArray<std::uint64_t> values(count);
  SmallArray<void*> parameters(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = frame.bits(launch.arguments[i]);
    parameters[i] = &values[i];
  }
  const auto threads = static_cast<unsigned>(frame.bits(launch.threads));
  const auto shared_bytes = static_cast<unsigned>(frame.bits(launch.scratch_bytes));
  try {
    driver().cuLaunchKernel(function_, static_cast<unsigned>(blocks), 1, 1, threads, 1, 1,
                            shared_bytes, stream, parameters.data(), nullptr);
  } catch (const Error& error) {
    fail("{} (for {} blocks of {} threads, with {} bytes of shared memory and {} parameters)",
         error.what(), blocks, threads, shared_bytes, count);
  }
  return true;
}

}  // namespace sinter::targets::cuda
