#include "targets/cuda/command.h"

#include <cstring>

#include "graph/support/fail.h"
#include "graph/support/overloaded.h"
#include "graph/support/settings.h"
#include "schedulers/rules/kernel_source.h"

namespace sinter::targets::cuda {
namespace {

using schedulers::ArgumentTable;

constexpr std::int64_t max_blocks = std::numeric_limits<std::int32_t>::max();

}  // namespace

void enqueue(Gpu& gpu, const Command& command, CUstream stream) {
  std::visit(
      Overloaded{[&](const Launch& launch) { launch.enqueue(stream); },
                 [&](const Product& product) { gpu.matmul.enqueue(product, stream); },
                 [&](const CudnnCall& call) { gpu.cudnn.enqueue(call, stream); },
                 [&](const CopyBytes& copy) {
                   if (copy.source == 0)
                     return driver().cuMemsetD8Async(copy.destination, 0, copy.bytes, stream);
                   driver().cuMemcpyDtoDAsync(copy.destination, copy.source, copy.bytes, stream);
                 }},
      command);
}

void CommandWriter::add_row(const Launch& launch) {
  const auto arguments = static_cast<int>(launch.words.size());
  auto table = std::ranges::find_if(tables_, [&](const auto& open) {
    return open.first.kernel == launch.kernel && open.second < ArgumentTable::rows_for(arguments) &&
           open.first.blocks + launch.blocks <= max_blocks;
  });
  if (table == tables_.end()) {
    Launch empty{launch.kernel, 0, launch.threads, launch.shared_bytes, true};
    empty.words.resize(ArgumentTable::bytes / 8);
    std::memset(empty.words.data(), 0xff, ArgumentTable::header_bytes);
    table = tables_.emplace(tables_.end(), std::move(empty), 0);
  }
  auto& [joined, rows] = *table;
  const auto first = static_cast<std::uint32_t>(joined.blocks);
  std::memcpy(reinterpret_cast<std::byte*>(joined.words.data()) + rows * sizeof first, &first,
              sizeof first);
  std::ranges::copy(launch.words,
                    &joined.words[ArgumentTable::header_bytes / 8 + rows * arguments]);
  joined.blocks += launch.blocks;
  ++rows;
}

void CommandWriter::run(const PreparedLaunch& step) {
  Launch launch{kernels_[step.kernel].get(), frame_.integer(step.tasks),
                static_cast<unsigned>(frame_.bits(step.threads)),
                static_cast<unsigned>(frame_.bits(step.scratch_bytes))};
  if (launch.blocks > max_blocks)
    fail("a kernel needs {} blocks, and CUDA allows {}", launch.blocks, max_blocks);
  if (launch.blocks > 0) {
    launch.words.reserve(step.arguments.size());
    for (const Word& argument : step.arguments) launch.words.push_back(frame_.bits(argument));
    if (step.table == Table::none) {
      commands.emplace_back(std::move(launch));
    } else {
      add_row(launch);
    }
  }
  if (joins_ && step.table == Table::continues) return;
  for (auto& table : tables_) commands.emplace_back(std::move(table.first));
  tables_.clear();
}

void CommandWriter::run(const PreparedMatmul& step) {
  const auto matrix = [&](const PreparedMatrix& given) {
    return Product::Matrix{frame_.bits(given.address), frame_.integer(given.row_stride),
                           frame_.integer(given.column_stride), frame_.integer(given.batch_stride)};
  };
  const Product product{.dtype = step.dtype,
                        .batches = frame_.integer(step.batches),
                        .rows = frame_.integer(step.rows),
                        .columns = frame_.integer(step.columns),
                        .depth = frame_.integer(step.depth),
                        .left = matrix(step.left),
                        .right = matrix(step.right),
                        .result = frame_.bits(step.result),
                        .result_stride = frame_.integer(step.columns),
                        .bias = frame_.bits(step.bias),
                        .addend = frame_.bits(step.addend),
                        .activation = step.activation,
                        .allows_tf32 = step.dtype == f32 && settings().tf32,
                        .workspace = workspace_};
  const std::size_t bytes = product.batches * product.rows * product.columns * size_of(step.dtype);
  if (bytes == 0) return;
  if (product.depth == 0) {
    commands.emplace_back(CopyBytes{product.result, 0, bytes});
    return;
  }
  for (const Product& part : parts_of(product)) commands.emplace_back(part);
}

void CommandWriter::run(const PreparedClaim& step) {
  CudnnCall call{gpu_.cudnn.routine_for(step, frame_), {}, workspace_};
  if (!call.routine) {
    const PreparedClaim::Tensor& result = step.tensors.back();
    const std::size_t elements = frame_.bits(result.extents[0]) * frame_.bits(result.strides[0]);
    if (elements > 0)
      commands.emplace_back(
          CopyBytes{frame_.bits(result.address), 0, elements * size_of(result.dtype)});
    return;
  }
  for (const PreparedClaim::Tensor& tensor : step.tensors)
    call.addresses.push_back(frame_.pointer(tensor.address));
  commands.emplace_back(std::move(call));
}

void CommandWriter::run(const PreparedCopy& step) {
  if (const std::size_t bytes = frame_.bits(step.bytes))
    commands.emplace_back(
        CopyBytes{frame_.bits(step.destination), frame_.bits(step.source), bytes});
}

}  // namespace sinter::targets::cuda
