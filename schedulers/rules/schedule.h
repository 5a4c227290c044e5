#pragma once

#include <string_view>
#include <utility>
#include <variant>

#include "schedulers/rules/cpu/schedules.h"
#include "schedulers/rules/gpu/schedules.h"

namespace sinter::schedulers {

/// Stands for the schedule of a kernel that a user wrote, or that is a Halide pipeline.
struct UserWritten {
  static constexpr std::string_view name = "user";
  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

/// A template and its parameters. Whatever follows from exact sizes is not here but in scalar
/// arguments, so that a kernel is compiled once for a whole class of shapes.
///
/// Each struct has the `name` that users see, and lists all its members in `fields`, from which the
/// key of the kernel cache and the parameters that `explain` shows follow.
using Schedule = std::variant<UserWritten,         //
                              cpu::Pointwise,      //
                              cpu::Transposing,    //
                              cpu::Columns,        //
                              cpu::Panels,         //
                              cpu::Unrolled,       //
                              cpu::Rows,           //
                              cpu::ShortRows,      //
                              cpu::FarRows,        //
                              cpu::Matmul,         //
                              cpu::CodedMatmul,    //
                              cpu::TileMatmul,     //
                              cpu::Sliding,        //
                              cpu::Unpacking,      //
                              cpu::Attention,      //
                              cpu::Fourier,        //
                              cpu::Scan,           //
                              cpu::Stepwise,       //
                              cpu::SortRuns,       //
                              cpu::SortMerge,      //
                              cpu::SortTies,       //
                              gpu::Pointwise,      //
                              gpu::Unrolled,       //
                              gpu::Transposing,    //
                              gpu::Columns,        //
                              gpu::Scatter,        //
                              gpu::Rows,           //
                              gpu::VectorProduct,  //
                              gpu::Matmul,         //
                              gpu::TensorMatmul,   //
                              gpu::ThinMatmul,     //
                              gpu::Attention,      //
                              gpu::WarpAttention,  //
                              gpu::Stencils,       //
                              gpu::Fourier,        //
                              gpu::Scan,           //
                              gpu::Stepwise,       //
                              gpu::SortRuns,       //
                              gpu::SortMerge,      //
                              gpu::SortDigits>;

template <class T>
concept GpuSchedule = std::is_same_v<decltype(T::block), gpu::Block>;
template <class T>
concept CpuSchedule = !GpuSchedule<T> && !std::is_same_v<T, UserWritten>;

/// A schedule, or a member of one that has members of its own.
template <class T>
concept HasFields = requires(T& value) { T::fields(value, [](const char*, auto&) {}); };

inline std::string_view name_of(const Schedule& schedule) {
  return std::visit([]<class T>(const T&) { return T::name; }, schedule);
}

/// Null unless it is a GPU's.
inline const gpu::Block* block_of(const Schedule& schedule) {
  return std::visit(
      []<class T>(const T& chosen) -> const gpu::Block* {
        if constexpr (GpuSchedule<T>) return &chosen.block;
        return nullptr;
      },
      schedule);
}
inline gpu::Block* block_of(Schedule& schedule) {
  return const_cast<gpu::Block*>(block_of(std::as_const(schedule)));
}

void hash_into(Hasher& hasher, const Schedule& schedule);

}  // namespace sinter::schedulers
