#include <sinter/dtype.h>

#include <bit>

#include "schedulers/codegen/driver/parts.h"

namespace sinter::codegen::driver {
namespace {

/// Values from cuBLASLt's headers, which a build without the toolkit lacks.
namespace cublas {
constexpr int f32_type = 0;
constexpr int f64_type = 1;
constexpr int f16_type = 2;
constexpr int bf16_type = 14;
constexpr int compute_f32 = 68;
constexpr int compute_f64 = 70;
constexpr int first_is_transposed = 3;  ///< The second follows.
constexpr int batch_count = 5;
constexpr int batch_stride = 6;
constexpr int max_workspace = 1;
constexpr int reduction_schemes = 3;
constexpr int reduce_in_compute_type = 2;
constexpr int first_alignment = 5;  ///< Those of the other three matrices follow.
constexpr int heuristic_words = 12;
constexpr int not_supported = 15;
}  // namespace cublas

/// Many of the library's kernels give each batch a row of the grid, which has 65,535 at most.
constexpr int max_batches = 32768;

enum OperandWord : std::uint8_t { dtype, batches, depth, workspace, workspace_bytes, matrices };
enum MatrixWord : std::uint8_t {
  address,
  rows,
  columns,
  leading,
  stride,
  transposed,
  matrix_words
};
/// What one product makes, and must destroy: after these, a layout for each matrix.
enum HandleWord : std::uint8_t { operation, preference, layouts, handle_words = layouts + 3 };

/// Some of the batches of a matmul, with the choices that the library makes in a process.
class Product {
 public:
  Product(Routine& code, const std::vector<Value>& given)
      : code_(code),
        library_(given[0]),
        stream_(given[1]),
        operands_(given[2]),
        handles_(given[3]),
        first_batch_(given[4]),
        batches_(given[5]),
        attribute_(code.stack(1)) {}

  void enqueue() {
    describe();
    const Value heuristic = code_.stack(cublas::heuristic_words);
    call("cublasLtMatmulAlgoGetHeuristic",
         {library_, handle(operation), layout(0), layout(1), layout(2), layout(2),
          handle(preference), code_.integer(1), heuristic, attribute_});
    fail_if(equal(code_.peek(attribute_, 4), 0), code_.index(cublas::not_supported));
    const Value factors = code_.stack(2);
    code_.set_word(factors, 0,
                   by_width(std::bit_cast<std::int32_t>(1.0F), std::bit_cast<std::int64_t>(1.0)));
    code_.set_word(factors, 1, code_.index(0));
    call("cublasLtMatmul",
         {library_, handle(operation), factors, start(0), layout(0), start(1), layout(1),
          factors + word_bytes, start(2), layout(2), start(2), layout(2), heuristic,
          operand(workspace), operand(workspace_bytes), stream_});
  }

 private:
  Value operand(int word) const { return code_.word(operands_, word); }
  Value of(int matrix, MatrixWord word) const {
    return operand(matrices + matrix * matrix_words + word);
  }
  Value handle(int word) const { return code_.word(handles_, word); }
  Value layout(int matrix) const { return handle(layouts + matrix); }

  Value is(DType wanted) const { return equal(operand(dtype), static_cast<int>(wanted)); }
  Value by_width(std::int64_t for_narrower, std::int64_t for_f64) const {
    return select(is(f64), code_.index(for_f64), code_.index(for_narrower));
  }
  Value stride_bytes(int matrix) const {
    return of(matrix, stride) * select(is(f16) | is(bf16), code_.index(2), by_width(4, 8));
  }
  Value start(int matrix) const {
    return of(matrix, address) + first_batch_ * stride_bytes(matrix);
  }

  void fail_if(const Value& condition, const Value& status) const {
    code_.leave_if(condition, status * schedulers::driver::detail_factor +
                                  static_cast<int>(Failure::cublas_failed));
  }
  void call(const std::string& function, const std::vector<Value>& arguments) const {
    const Value status = code_.call(function, arguments);
    fail_if(~equal(status, 0), status);
  }
  void set(const std::string& kind, const Value& object, int name, const Value& value,
           int bytes) const {
    code_.poke(attribute_, value);
    call("cublasLt" + kind + "SetAttribute",
         {object, code_.integer(name), attribute_, code_.index(bytes)});
  }
  void prefer(int name, const Value& value, int bytes) const {
    set("MatmulPreference", handle(preference), name, value, bytes);
  }

  void describe() const {
    const Value scale_type = by_width(cublas::f32_type, cublas::f64_type);
    call("cublasLtMatmulDescCreate",
         {handles_ + operation * word_bytes,
          as_int(by_width(cublas::compute_f32, cublas::compute_f64)), as_int(scale_type)});
    const Value type = select(is(f16), code_.index(cublas::f16_type),
                              select(is(bf16), code_.index(cublas::bf16_type), scale_type));
    for (int matrix = 0; matrix < 3; ++matrix) {
      call("cublasLtMatrixLayoutCreate",
           {handles_ + (layouts + matrix) * word_bytes, as_int(type), of(matrix, rows),
            of(matrix, columns), of(matrix, leading)});
      code_.when(batches_ > 1, [&] {
        set("MatrixLayout", layout(matrix), cublas::batch_count, batches_, 4);
        set("MatrixLayout", layout(matrix), cublas::batch_stride, of(matrix, stride), 8);
      });
      if (matrix == 2) continue;
      set("MatmulDesc", handle(operation), cublas::first_is_transposed + matrix,
          of(matrix, transposed), 4);
    }
    call("cublasLtMatmulPreferenceCreate", {handles_ + preference * word_bytes});
    prefer(cublas::max_workspace, operand(workspace_bytes), 8);
    prefer(cublas::reduction_schemes, code_.index(cublas::reduce_in_compute_type), 4);
    for (int i = 0; i < 4; ++i) {
      const int matrix = std::min(i, 2);
      const Value step = select(operand(batches) > 1, stride_bytes(matrix), code_.index(0));
      const Value bits = of(matrix, address) | step | 256;
      prefer(cublas::first_alignment + i, bits & (0 - bits), 4);
    }
  }

  Routine& code_;
  Value library_;
  Value stream_;
  Value operands_;
  Value handles_;
  Value first_batch_;
  Value batches_;
  Value attribute_;
};

void matmul(Routine& code, const std::vector<Value>& given) {
  const Value& operands = given[2];
  const Value result = operands + (matrices + 2 * matrix_words) * word_bytes;
  code.leave_if(equal(code.word(operands, depth), 0) | equal(code.word(result, rows), 0) |
                    equal(code.word(result, columns), 0),
                code.index(0));
  const Value handles = code.stack(handle_words);
  code.in_pieces(
      code.word(operands, batches), max_batches, [&](const Value& first, const Value& count) {
        for (int word = 0; word < handle_words; ++word) code.set_word(handles, word, code.index(0));
        const Value status =
            code.call_internal("product", {given[0], given[1], operands, handles, first, count});
        for (int word = 0; word < handle_words; ++word) {
          const std::string kind = word == operation    ? "MatmulDesc"
                                   : word == preference ? "MatmulPreference"
                                                        : "MatrixLayout";
          const Value handle = code.word(handles, word);
          code.when(~equal(handle, 0), [&] { code.call("cublasLt" + kind + "Destroy", {handle}); });
        }
        code.check(status);
      });
}

}  // namespace

void define_matmul(Routines& routines) {
  routines.define_internal("product", 6, [](Routine& code, const std::vector<Value>& given) {
    Product(code, given).enqueue();
  });
  routines.define_internal("matmul", 3, matmul);
}

}  // namespace sinter::codegen::driver
