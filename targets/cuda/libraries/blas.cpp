#include "targets/cuda/libraries/blas.h"

#include <array>

#include "targets/cuda/libraries/gpu_library.h"
#include "targets/runtime/cuda/launch.h"

namespace sinter::targets::cuda {
namespace {

/// A thread of each kernel serves one of `count` matrices.
constexpr const char* batch_kernels = R"(
.version 7.0
.target sm_70
.address_size 64

.visible .entry list_addresses(.param .u64 list, .param .u64 first, .param .u64 apart,
                               .param .u64 count) {
  .reg .pred %done;
  .reg .u32 %block, %threads, %thread;
  .reg .u64 %matrix, %count, %list, %first, %apart;
  mov.u32 %block, %ctaid.x;
  mov.u32 %threads, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  cvt.u64.u32 %matrix, %thread;
  ld.param.u64 %count, [count];
  setp.ge.u64 %done, %matrix, %count;
  @%done ret;
  ld.param.u64 %list, [list];
  ld.param.u64 %first, [first];
  ld.param.u64 %apart, [apart];
  mad.lo.u64 %list, %matrix, 8, %list;
  mad.lo.u64 %first, %matrix, %apart, %first;
  st.global.u64 [%list], %first;
  ret;
}

.visible .entry exchange_labels(.param .u64 labels, .param .u64 exchanges, .param .u64 row_bytes,
                                .param .u64 count) {
  .reg .pred %done;
  .reg .u32 %block, %threads, %thread, %other, %mine, %theirs;
  .reg .u64 %matrix, %count, %labels, %exchanges, %bytes, %here, %there, %end;
  mov.u32 %block, %ctaid.x;
  mov.u32 %threads, %ntid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %thread, %block, %threads, %thread;
  cvt.u64.u32 %matrix, %thread;
  ld.param.u64 %count, [count];
  setp.ge.u64 %done, %matrix, %count;
  @%done ret;
  ld.param.u64 %labels, [labels];
  ld.param.u64 %exchanges, [exchanges];
  ld.param.u64 %bytes, [row_bytes];
  mad.lo.u64 %labels, %matrix, %bytes, %labels;
  mad.lo.u64 %exchanges, %matrix, %bytes, %exchanges;
  mov.u64 %here, %labels;
  add.u64 %end, %labels, %bytes;
next:
  setp.ge.u64 %done, %here, %end;
  @%done ret;
  ld.global.u32 %other, [%exchanges];
  sub.u32 %other, %other, 1;
  mad.wide.u32 %there, %other, 4, %labels;
  ld.global.u32 %mine, [%here];
  ld.global.u32 %theirs, [%there];
  st.global.u32 [%here], %theirs;
  st.global.u32 [%there], %mine;
  add.u64 %here, %here, 4;
  add.u64 %exchanges, %exchanges, 4;
  bra next;
}
)";

void launch_for_batch(CUfunction kernel, const void* written, const void* read, std::int64_t bytes,
                      int count, CUstream stream) {
  constexpr unsigned threads = 32;
  const std::array<std::uint64_t, 4> words{device_pointer(written), device_pointer(read),
                                           static_cast<std::uint64_t>(bytes),
                                           static_cast<std::uint64_t>(count)};
  runtime::cuda::launch(driver().cuLaunchKernelEx,
                        {.function = kernel,
                         .blocks = (count - 1) / threads + 1,
                         .threads = threads,
                         .words = words.data(),
                         .parameters = words.size()},
                        stream);
}

}  // namespace

void check_blas(const char* call, cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("{} failed with status {}", call, static_cast<int>(status));
}

Blas::Blas(int toolkit) : library(toolkit_library("cuBLAS", text("libcublas.so.{}", toolkit))) {}

void Blas::start() {
  if (handle_ != nullptr) return;
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, batch_kernels);
  driver().cuModuleGetFunction(&list_addresses_, module, "list_addresses");
  driver().cuModuleGetFunction(&exchange_labels_, module, "exchange_labels");
  cublasCreate(&handle_);
}

cublasHandle_t Blas::handle_for(CUstream stream, void* workspace) const {
  cublasSetStream(handle_, stream);
  cublasSetWorkspace(handle_, workspace, workspace_bytes);
  return handle_;
}

void Blas::list_addresses(void* list, const void* first, std::int64_t bytes_apart, int count,
                          CUstream stream) const {
  launch_for_batch(list_addresses_, list, first, bytes_apart, count, stream);
}

void Blas::exchange_labels(int* labels, const int* exchanges, int rows, int count,
                           CUstream stream) const {
  launch_for_batch(exchange_labels_, labels, exchanges, std::int64_t{rows} * 4, count, stream);
}

}  // namespace sinter::targets::cuda
