#pragma once

#include "targets/runtime/program.h"

/// What a device is asked to do, with all its numbers.
namespace sinter::targets::runtime {

/// The values of a launch's operands. `KernelLaunch` says what they mean.
class Launch {
 public:
  /// The kernel's arguments follow these. For a device that needs them, the bytes that each buffer
  /// may reach, and whether it is written, follow those.
  enum Word : uint8_t {
    kernel_word,
    tasks_word,
    grain_word,
    threads_word,
    scratch_bytes_word,
    scratch_word,
    table_word,
    argument_count_word,
    fixed_words
  };

  Launch(const uint64_t* values, uint32_t count) : values_(values), count_(count) {}

  uint32_t kernel() const { return static_cast<uint32_t>(values_[kernel_word]); }
  int64_t tasks() const { return static_cast<int64_t>(values_[tasks_word]); }
  int64_t grain() const {
    const auto given = static_cast<int64_t>(values_[grain_word]);
    return given < 1 ? 1 : given;
  }
  uint32_t threads() const { return static_cast<uint32_t>(values_[threads_word]); }
  uint64_t scratch_bytes() const { return values_[scratch_bytes_word]; }
  Address scratch() const { return values_[scratch_word]; }
  uint64_t table() const { return values_[table_word]; }

  /// Buffers, then scalars.
  const uint64_t* arguments() const { return values_ + fixed_words; }
  uint32_t argument_count() const { return static_cast<uint32_t>(values_[argument_count_word]); }

  uint32_t buffer_count() const { return (count_ - fixed_words - argument_count()) / 2; }
  uint64_t reach_of(uint32_t buffer) const { return arguments()[argument_count() + 2 * buffer]; }
  bool writes(uint32_t buffer) const { return arguments()[argument_count() + 2 * buffer + 1] != 0; }

 private:
  const uint64_t* values_;
  uint32_t count_;
};

/// A `MatmulCall`. Each member is one operand.
struct Matmul {
  enum class Element : uint64_t { f16, bf16, f32, f64 };
  enum class Activation : uint64_t { none, relu, gelu };
  struct Matrix {
    Address address = 0;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
    int64_t batch_stride = 0;
    friend bool operator==(const Matrix&, const Matrix&) = default;
  };

  Element element = Element::f32;
  int64_t batches = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  Matrix left;
  Matrix right;
  Address result = 0;
  /// From one row of the result, and of the addend, to the next.
  int64_t result_stride = 0;
  Address bias = 0;
  Address addend = 0;
  Activation activation = Activation::none;
  /// For the vendor's library to work in.
  Address workspace = 0;

  int64_t element_bytes() const {
    return element == Element::f64 ? 8 : element == Element::f32 ? 4 : 2;
  }
  friend bool operator==(const Matmul&, const Matmul&) = default;
};

/// What NVIDIA advises for cuBLASLt on its recent GPUs.
inline constexpr uint64_t matmul_workspace_bytes = uint64_t{32} << 20;

/// The device waits for all work so far, and copies `bytes`, which may be 0, to the host.
struct Download {
  void* destination = nullptr;
  Address source = 0;
  uint64_t bytes = 0;
  /// Unless this is 0, the word there goes to `status_word`.
  Address status = 0;
  int32_t status_word = 0;
};

template <class T = char>
T* pointer_to(Address address) {
  return reinterpret_cast<T*>(static_cast<uintptr_t>(address));
}

}  // namespace sinter::targets::runtime
