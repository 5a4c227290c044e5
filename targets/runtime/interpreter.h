#pragma once

#include "targets/runtime/steps.h"

namespace sinter::targets::runtime {

/// Runs programs on a `Device`, whose functions give 0, or a status that ends the program:
///
///     int launch(const Launch&);       // It may have no tasks.
///     int multiply(const Matmul&);     // No extent is 0.
///     int copy(Address destination, Address source, uint64_t bytes);   // At least one byte.
///     int download(Download&);
///     int call(const uint64_t* operands);
///     void reach(uint32_t step);       // Before each instruction.
template <class Device>
class Interpreter {
 public:
  /// `values` has room for the operands of any one instruction.
  Interpreter(Device& device, uint64_t* slots, uint64_t* values)
      : device_(device), slots_(slots), values_(values) {}

  int run(const Program& program) {
    for (const Instruction* next = program.instructions; next->kind != Kind::finish;) {
      const Instruction& instruction = *next;
      const Operand* operands = program.operands + instruction.first_operand;
      for (uint32_t i = 0; i < instruction.operands; ++i) values_[i] = operands[i].value_in(slots_);
      device_.reach(instruction.step);
      if (instruction.kind == Kind::jump_if_equal) {
        next += values_[0] == values_[1] ? instruction.target : 1;
      } else if (instruction.kind == Kind::jump_if_less) {
        next += integer(0) < integer(1) ? instruction.target : 1;
      } else if (const int status = carry_out(instruction)) {
        return status;
      } else {
        ++next;
      }
    }
    return 0;
  }

 private:
  using Kind = Instruction::Kind;

  int64_t integer(uint32_t operand) const { return static_cast<int64_t>(values_[operand]); }
  int unless(bool holds) const { return holds ? 0 : static_cast<int>(values_[0]); }

  int carry_out(const Instruction& instruction) {
    uint64_t& result = slots_[instruction.target];
    switch (instruction.kind) {
      case Kind::move: result = values_[0]; break;
      case Kind::multiply_add: return multiply_add(integer(0), integer(1), integer(2), result);
      case Kind::floor_divide: return floor_divide(integer(0), integer(1), result);
      case Kind::minimum: result = values_[integer(0) < integer(1) ? 0 : 1]; break;
      case Kind::maximum: result = values_[integer(0) < integer(1) ? 1 : 0]; break;
      case Kind::choose: result = values_[values_[0] != 0 ? 1 : 2]; break;
      case Kind::read:
        result = 0;
        __builtin_memcpy(&result, pointer_to(values_[0]), values_[1]);
        break;
      case Kind::write: __builtin_memcpy(pointer_to(values_[0]), &values_[1], sizeof result); break;
      case Kind::require_within:
        return unless(integer(1) >= integer(2) && integer(1) <= integer(3));
      case Kind::require_aligned: return unless((values_[1] & (values_[2] - 1)) == 0);
      case Kind::require_apart: return unless(are_apart(instruction.operands / 2 - 1));
      case Kind::launch: return device_.launch(Launch(values_, instruction.operands));
      case Kind::matmul: return multiply();
      case Kind::copy: return copy(values_[0], values_[1], values_[2]);
      case Kind::download: return download(result);
      case Kind::call: return device_.call(values_);
      case Kind::finish:
      case Kind::pass:
      case Kind::jump_if_equal:
      case Kind::jump_if_less: break;
    }
    return 0;
  }

  static int multiply_add(int64_t a, int64_t b, int64_t c, uint64_t& result) {
    int64_t value = 0;
    if (__builtin_mul_overflow(a, b, &value) || __builtin_add_overflow(value, c, &value))
      return status_of(Failure::bad_size);
    result = static_cast<uint64_t>(value);
    return 0;
  }

  /// As a Dim divides: it rounds down, and gives 0 for a divisor of 0.
  static int floor_divide(int64_t a, int64_t b, uint64_t& result) {
    if (b == 0 || b == -1) return multiply_add(a, b, 0, result);
    result = static_cast<uint64_t>(a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0));
    return 0;
  }

  bool are_apart(uint32_t regions) const {
    const uint64_t* first = values_ + 2;
    for (const uint64_t* written = first; written < first + 2 * values_[1]; written += 2) {
      for (const uint64_t* other = written + 2; other < first + 2 * regions; other += 2) {
        const bool is_earlier = written[0] < other[0];
        const uint64_t* low = is_earlier ? written : other;
        const uint64_t* high = is_earlier ? other : written;
        if (high[1] != 0 && high[0] - low[0] < low[1]) return false;
      }
    }
    return true;
  }

  int copy(Address destination, Address source, uint64_t bytes) {
    return bytes == 0 ? 0 : device_.copy(destination, source, bytes);
  }

  int multiply() {
    Matmul matmul;
    __builtin_memcpy(static_cast<void*>(&matmul), values_, sizeof matmul);
    const int64_t bytes = matmul.batches * matmul.rows * matmul.columns * matmul.element_bytes();
    if (bytes == 0 || matmul.depth == 0) return copy(matmul.result, 0, bytes);
    return device_.multiply(matmul);
  }

  int download(uint64_t& first_slot) {
    Download download{&first_slot, values_[0], values_[1], values_[2]};
    // Every platform is little-endian, so a byte is then a number.
    if (download.bytes != 0) first_slot = 0;
    if (const int status = device_.download(download)) return status;
    const auto word = static_cast<uint32_t>(download.status_word);
    return word == 0 ? 0 : static_cast<int>(values_[3] + word * detail_factor);
  }

  Device& device_;
  uint64_t* slots_;
  uint64_t* values_;
};

/// For a program that only works out sizes.
struct IdleDevice {
  static int launch(const Launch& /*launch*/) { return 0; }
  static int multiply(const Matmul& /*matmul*/) { return 0; }
  static int copy(Address /*destination*/, Address /*source*/, uint64_t /*bytes*/) { return 0; }
  static int download(Download& /*download*/) { return 0; }
  static int call(const uint64_t* /*operands*/) { return 0; }
  static void reach(uint32_t /*step*/) {}
};

/// `copy` and `download` for a device whose memory is the host's, and whose steps are done when
/// they return.
struct HostTransfers {
  static int copy(Address destination, Address source, uint64_t bytes) {
    if (source == 0) {
      __builtin_memset(pointer_to(destination), 0, bytes);
    } else {
      __builtin_memcpy(pointer_to(destination), pointer_to(source), bytes);
    }
    return 0;
  }
  static int download(Download& download) {
    if (download.bytes != 0)
      __builtin_memcpy(download.destination, pointer_to(download.source), download.bytes);
    if (download.status != 0) download.status_word = *pointer_to<int32_t>(download.status);
    return 0;
  }
};

}  // namespace sinter::targets::runtime
