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
                 [&](const AlgorithmCall& call) { call.enqueue(stream); },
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

void CommandWriter::launch(const runtime::Launch& step) {
  const auto table = static_cast<Table>(step.table());
  Launch launch{kernels_[step.kernel()].get(), step.tasks(), step.threads(),
                static_cast<unsigned>(step.scratch_bytes())};
  if (launch.blocks > max_blocks)
    fail("a kernel needs {} blocks, and CUDA allows {}", launch.blocks, max_blocks);
  if (launch.blocks > 0) {
    launch.words.assign(step.arguments(), step.arguments() + step.argument_count());
    if (table == Table::none) {
      commands.emplace_back(std::move(launch));
    } else {
      add_row(launch);
    }
  }
  if (joins_ && table == Table::continues) return;
  for (auto& open : tables_) commands.emplace_back(std::move(open.first));
  tables_.clear();
}

void CommandWriter::multiply(const runtime::Matmul& step) {
  Product whole{step, step.element == runtime::Matmul::Element::f32 && settings().tf32};
  whole.workspace = workspace_.with_room_for(runtime::matmul_workspace_bytes);
  runtime::cuda::for_each_part(whole, [&](const Product& part) {
    commands.emplace_back(part);
    return 0;
  });
}

void CommandWriter::add_algorithm(const ClaimCall& step, const std::uint64_t* operands) {
  AlgorithmCall call{
      gpu_.routines.routine_for(step, operands + step.operands.size() + step.results.size()),
      algorithm_addresses(step, operands)};
  if (!call.routine) return;
  call.workspace = workspace_.with_room_for(call.routine->workspace_bytes());
  commands.emplace_back(std::move(call));
}

void CommandWriter::claim(const ClaimCall& step, const std::uint64_t* operands) {
  if (std::holds_alternative<AlgorithmClaim>(step.claim)) return add_algorithm(step, operands);
  const std::size_t tensors = step.operands.size() + step.results.size();
  const std::uint64_t* sizes = operands + tensors;
  CudnnCall call{gpu_.cudnn.routine_for(step, sizes)};
  if (!call.routine) {
    for (const auto* some : {&step.operands, &step.results}) {
      for (const StridedTensor& tensor : *some)
        sizes += tensor.extents.size() + tensor.strides.size();
    }
    const StridedTensor& result = step.results.back();
    const std::uint64_t* strides = sizes - result.strides.size();
    const std::uint64_t* extents = strides - result.extents.size();
    if (const std::size_t elements = extents[0] * strides[0])
      copy(operands[tensors - 1], 0, elements * size_of(result.dtype));
    return;
  }
  call.workspace = workspace_.with_room_for(call.routine->workspace_bytes());
  for (const std::uint64_t address : std::span(operands, tensors))
    call.addresses.push_back(address_of(address));
  commands.emplace_back(std::move(call));
}

}  // namespace sinter::targets::cuda
