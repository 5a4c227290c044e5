#include "schedulers/rules/sorting.h"

#include "schedulers/rules/cpu/machine.h"
#include "schedulers/rules/gpu/loop_rules.h"

namespace sinter::schedulers {
namespace {

using gpu::power_of_two_from;

/// How often `runs` must be halved to leave one, if they are at most `most`.
Dim passes_to_merge(const Dim& runs, std::int64_t most = std::int64_t{1} << 26) {
  Dim passes = 0;
  for (std::int64_t merged = 1; merged < std::min(runs.upper_bound(), most); merged *= 2)
    passes = passes + gpu::exceeds(runs, merged);
  return passes;
}

SortKernels sort_on_cpu(const SortSizes& sizes, const cpu::Machine& machine) {
  // A run and its copy stay in the second cache.
  constexpr int most_run_bytes = 128 << 10;
  constexpr int least_run = 4096;
  constexpr int cost_of_sorting = 100;
  constexpr int cost_of_merging = 16;
  const std::int64_t longest = sizes.length.upper_bound();
  const int full_lanes = machine.lanes * 4 / sizes.word_bytes;
  const int most_vectors = machine.registers / 2;
  const std::int64_t network = std::max<std::int64_t>(
      power_of_two_from(longest, std::int64_t{most_vectors} * full_lanes), 4);
  const int lanes = std::min(full_lanes, static_cast<int>(network / 2));
  const cpu::SortRuns runs{
      .lanes = lanes,
      .vectors = static_cast<int>(network / lanes),
      .merged_vectors = longest > network ? most_vectors / 2 : 0,
      .may_be_short = network > 2 * lanes && sizes.length.lower_bound() <= 2 * lanes};

  const int most_run = most_run_bytes / sizes.word_bytes;
  const Dim share = machine.workers == 1 ? most_run
                                         : min(sizes.rows, 2 * machine.workers) * sizes.length /
                                               (2 * machine.workers);
  const Dim run = least_run * gpu::threads_for(share, least_run, most_run / least_run);
  const Dim tasks = sizes.rows * ir::ceil_divide(sizes.length, run);
  const std::int64_t room = std::max(power_of_two_from(longest, most_run), network);
  SortKernels kernels{
      .runs = {.schedule = runs,
               .tasks = tasks,
               .grain = cpu::grain_for((min(sizes.length, run) + lanes) * cost_of_sorting),
               .scratch_bytes = 2 * room * sizes.word_bytes + sort_overreach_bytes},
      .each_pass = {{.schedule = cpu::SortMerge{lanes, most_vectors / 2},
                     .tasks = tasks,
                     .grain = cpu::grain_for(run * cost_of_merging)}},
      .run = run,
      .stride = ir::round_up(sizes.length, network),
      .passes = passes_to_merge(ir::ceil_divide(sizes.length, run))};
  if (sizes.are_floats) {
    kernels.ties = {.schedule = cpu::SortTies{lanes},
                    .tasks = sizes.rows,
                    .grain = cpu::grain_for((sizes.length + lanes) * 4)};
  }
  return kernels;
}

SortKernels sort_on_gpu(const SortSizes& sizes, const DeviceDescription& device) {
  constexpr int work_of_an_element = 1024;
  const auto bytes_for = [&](int share) {
    // A thread reads on past the end of a run, and the search for a piece has words of its own.
    const int words = (gpu_block_threads + 2) * share;
    return static_cast<int>(
        ir::round_up((words + words / gpu::shared_banks + 1) * sizes.word_bytes, 16).value());
  };
  const bool is_cuda = device.architecture == Architecture::cuda;
  const int room = is_cuda ? cuda_shared_bytes : device.shared_bytes;
  const std::int64_t longest = sizes.length.upper_bound();
  int share = static_cast<int>(std::max<std::int64_t>(power_of_two_from(longest, 16), 2));
  // A few short rows are done soonest by many threads.
  const auto leaves_idle = [&] {
    return share > 4 && longest <= share / 2 * gpu_block_threads &&
           ir::estimate(sizes.rows) * longest < 2 * device.workers * share * gpu_block_threads;
  };
  while (bytes_for(share) > room || leaves_idle()) share /= 2;

  const gpu::Block block{.shared_bytes = bytes_for(share)};
  const int tile = share * block.threads;
  const Dim run = share * gpu::threads_for(sizes.length, share, block.threads);
  const Dim pieces = ir::ceil_divide(sizes.length, run);
  const auto scheduled = [&](const auto& schedule, const Dim& blocks) {
    return gpu::for_device(gpu::launch(schedule, blocks), device,
                           [&](const ScheduledKernel&) { return Dim(tile * work_of_an_element); });
  };
  // A pass by digits takes three launches, and about as long as two that merge.
  const int digits = sizes.key_bytes * 8 / gpu::SortDigits::digit_bits;
  const std::int64_t most_merged = std::int64_t{1} << (digits == 4 ? 8 : 10);
  // Each warp has two words for each value, until the tile takes their place, and the block has
  // one.
  const gpu::Block digit_block{.shared_bytes = std::max(block.shared_bytes, 16 << 10) + (1 << 10)};
  // As SPIR-V these kernels are right on lavapipe, but not under NVIDIA's driver.
  const Dim by_digits = is_cuda ? gpu::exceeds(pieces, most_merged) : 0;
  const Dim merged = sizes.rows * pieces * (1 - by_digits);
  SortKernels kernels{
      .runs = scheduled(gpu::SortRuns{share, block}, ir::ceil_divide(merged * run, tile)),
      .run = run,
      .stride = sizes.length,
      .passes =
          by_digits * digits + (1 - by_digits) * (is_cuda ? passes_to_merge(pieces, most_merged)
                                                          : passes_to_merge(pieces))};
  if (by_digits != 1) kernels.each_pass.push_back(scheduled(gpu::SortMerge{share, block}, merged));
  if (by_digits == 0) return kernels;
  const Dim rows = sizes.rows * by_digits;
  kernels.count_bytes = rows * block.threads * (pieces + 1) * 4;
  for (const int step : {gpu::SortDigits::count, gpu::SortDigits::sum, gpu::SortDigits::move}) {
    const bool moves = step == gpu::SortDigits::move;
    kernels.each_pass.push_back(scheduled(
        gpu::SortDigits{step, share, moves ? digit_block : gpu::Block{.shared_bytes = 2 << 10}},
        rows * (step == gpu::SortDigits::sum ? block.threads : pieces)));
  }
  return kernels;
}

}  // namespace

SortKernels schedule_sort(const SortSizes& sizes, const DeviceDescription& device) {
  return device.is_gpu() ? sort_on_gpu(sizes, device) : sort_on_cpu(sizes, cpu::Machine(device));
}

}  // namespace sinter::schedulers
