#include "schedulers/rules/fourier.h"

#include <bit>

#include "schedulers/rules/cpu/machine.h"
#include "schedulers/rules/gpu/launch.h"

namespace sinter::schedulers {
namespace {

/// Of AVX-512, these take half of a second cache of 1 MiB.
constexpr int points_of_a_lane = 4096;
/// Several blocks then fit on a multiprocessor, and one loads while another computes.
constexpr unsigned bytes_of_a_block = 32 << 10;
/// So many neighbouring columns fill a sector of memory.
constexpr int least_columns = 4;
/// In additions, for all the stages of a pass.
constexpr int cost_of_a_point = 100;

/// The extent along which the transforms of a task lie side by side, and the product of the others.
std::pair<Dim, Dim> transforms_of(const FourierPass& pass, const FourierSizes& sizes) {
  if (pass.only_converts) return {sizes.length / 2 + 1, sizes.lines};
  if (pass.reads_rows) return {sizes.lines, 1};
  if (pass.writes_rows) return {sizes.rest, sizes.lines};
  return {sizes.width, sizes.lines * sizes.rest};
}

}  // namespace

FourierRules::FourierRules(const DeviceDescription& device, DType dtype)
    : device_(device),
      element_bytes_(static_cast<int>(size_of(dtype))),
      lanes_(cpu::Machine(device).lanes * 4 / element_bytes_),
      capacity_(device.is_gpu()
                    ? std::bit_floor(std::min<unsigned>(device.shared_bytes, bytes_of_a_block)) /
                          (2 * element_bytes_)
                    : points_of_a_lane) {}

Dim FourierRules::longest_row(const Dim& lines) const {
  if (device_.is_gpu()) return capacity_;
  // Too few rows for the lanes are cut in two factors, each of which fills them for the other.
  constexpr int with_idle_lanes = 128;
  const Dim are_many = min(2 * lines / (lanes_ * device_.workers + 1), 1);
  return with_idle_lanes + (capacity_ - with_idle_lanes) * are_many;
}

int FourierRules::longest_column() const {
  return device_.is_gpu() ? capacity_ / least_columns : capacity_;
}

int FourierRules::twos_of_a_stage() const {
  return device_.is_gpu() && capacity_ >= 16 * gpu_block_threads ? 4 : 3;
}

Dim FourierRules::together(const FourierPass& pass, const FourierSizes& sizes) const {
  if (pass.only_converts) return device_.is_gpu() ? gpu_block_threads : points_of_a_lane;
  if (!device_.is_gpu()) return lanes_;
  const auto [across, others] = transforms_of(pass, sizes);
  const int multiple = pass.reads_rows ? 1 : least_columns;
  const Dim to_fill = ir::ceil_divide(across * others, 2 * device_.workers * multiple);
  return max(min(capacity_ / multiple / sizes.length, to_fill), 1) * multiple;
}

ScheduledKernel FourierRules::schedule(const FourierPass& pass, const FourierSizes& sizes) const {
  const auto [across, others] = transforms_of(pass, sizes);
  const Dim tasks = others * ir::ceil_divide(across, together(pass, sizes));
  if (device_.is_gpu()) {
    const gpu::Fourier schedule{
        pass, {.shared_bytes = pass.only_converts ? 0 : 2 * capacity_ * element_bytes_}};
    const int slowness = element_bytes_ == 8 ? 64 : 4;
    return gpu::for_device(gpu::launch(schedule, tasks), device_, [&](const ScheduledKernel&) {
      return Dim(capacity_) * cost_of_a_point * slowness;
    });
  }
  const cpu::Fourier schedule{pass, lanes_};
  if (pass.only_converts) return {schedule, tasks, cpu::grain_for(capacity_ * cost_of_a_point)};
  const Dim room = ir::round_up(std::min<std::int64_t>(sizes.length.upper_bound(), capacity_),
                                cpu::Fourier::spare_points) +
                   cpu::Fourier::spare_points;
  return {.schedule = schedule,
          .tasks = tasks,
          .grain = cpu::grain_for(sizes.length * lanes_ * cost_of_a_point / 4),
          .scratch_bytes = room * (2 * lanes_ + cpu::Fourier::table_rows) * element_bytes_};
}

}  // namespace sinter::schedulers
