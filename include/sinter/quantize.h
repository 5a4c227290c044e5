#pragma once

#include <sinter/export.h>
#include <sinter/graph.h>
#include <sinter/nn/selector.h>
#include <sinter/safetensors.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// Weights of 2 to 8 bits, which are unpacked inside the products that use them.
namespace sinter {

/// For `Quantization::block`: one scale for each row, that is, for each output channel.
inline constexpr std::int64_t per_channel = 0;

/// What a code stands for, before it is multiplied by its block's scale.
enum class Coding : std::uint8_t {
  symmetric,  ///< A signed number of steps.
  offset,     ///< The code itself. Each block also has an offset, which is added to its weights.
  e4m3,       ///< A float of 8 bits, up to 448, without infinities.
  e5m2,       ///< A float of 8 bits, which is the high byte of an f16.
  e2m1,       ///< A float of 4 bits, up to 6.
};

/// How the scales and offsets are stored.
enum class Scaling : std::uint8_t {
  floating,
  power_of_two,  ///< A byte, for `2^(byte - 127)`.
  grouped,       ///< A byte, for `byte - 128` times a float that 256 columns share.
};

struct Quantization {
  /// From 2 to 8. A code is stored in 2, 4 or 8 bits: its `width`.
  int bits = 8;
  /// How many neighbours in a row share a scale: a power of two from 16 to 65,536, or
  /// `per_channel`.
  std::int64_t block = 32;
  /// Whether products round each block of their input's rows to int8, by its own largest magnitude.
  /// That takes no calibration. With `per_channel`, convolutions are quantized too, with a scale
  /// for each sample.
  bool dynamic = false;
  Coding coding = Coding::symmetric;
  Scaling scaling = Scaling::floating;

  constexpr int width() const { return bits <= 2 ? 2 : bits <= 4 ? 4 : 8; }
  friend bool operator==(const Quantization&, const Quantization&) = default;
};

/// The format called `name`, such as "int4", "fp8", "mxfp4" or "q4_k". If there is none, throws,
/// and lists them.
SINTER_API Quantization quantization(std::string_view name);

/// A matrix [rows, columns] of codes, with a scale for each block. Like a Tensor, it
/// is a cheap handle. It is a tree of buffers: saved and moved with a module, but never trained.
class SINTER_API QuantizedMatrix {
 public:
  struct Parts {
    Quantization format = {};
    std::int64_t columns = 0;
    /// Of the matrix that it stands for.
    DType dtype = f32;
    /// u8 [rows, padded columns * width / 8]. Each 16 bytes hold 16 neighbours in their lowest
    /// bits, then the next 16, and so on. A row is padded to whole blocks and groups, to a multiple
    /// of 32, and to fill such 16 bytes. A symmetric code is its steps plus `2^(width - 1)`.
    Tensor codes = {};
    /// [rows, blocks in a row]
    Tensor scales = {};
    /// Floating [columns], or an empty handle. Products round `x / input_scales` to int8, and the
    /// codes and scales give the matrix times `input_scales`.
    Tensor input_scales = {};
    /// These are empty handles unless the format has them: one like `scales`, and two of floating
    /// [rows, groups in a row].
    Tensor offsets = {};
    Tensor group_scales = {};
    Tensor group_offsets = {};
  };

  /// Throws unless the parts fit each other.
  explicit QuantizedMatrix(Parts parts);

  const Parts& parts() const { return parts_; }
  Shape shape() const;
  DType dtype() const { return parts_.dtype; }
  Device device() const;

  QuantizedMatrix to(Device device) const;
  /// Changes only the dtype that it stands for.
  QuantizedMatrix to(DType dtype) const;
  /// A view of `count` rows from `start` on.
  QuantizedMatrix rows(const Dim& start, const Dim& count) const;

  void visit_state(StateVisitor& visit);

 private:
  Parts parts_;
};

/// Rounds a floating `weight` [out, in] to the nearest codes. No gradient reaches it, and a block
/// with a NaN or an infinity becomes all NaN.
///
/// `input_range` [in] is the largest magnitude of each input over sample data. With it, products
/// round their inputs to int8 and sum in i32, which needs a format that is `per_channel`.
SINTER_API QuantizedMatrix quantize(const Operand& weight, const Quantization& format = {},
                                    const Tensor& input_range = {});
SINTER_API Tensor dequantize(const QuantizedMatrix& weight,
                             SourceLocation location = SourceLocation::current());

/// `linear(x, dequantize(weight), bias)`, computed in f32 or f64 and given in the dtype of `x`. The
/// gradient of `x` passes straight through its rounding to int8, if there is one.
SINTER_API Tensor quantized_linear(const Operand& x, const QuantizedMatrix& weight,
                                   const Tensor& bias = {});
/// `embedding(indices, dequantize(weight))`, which unpacks only the rows that it takes.
SINTER_API Tensor quantized_embedding(const Operand& indices, const QuantizedMatrix& weight);

/// `expert_linear`, for a `weight` that has the rows of one of `count` experts after another's.
SINTER_API Tensor quantized_expert_linear(const Operand& x, const QuantizedMatrix& weight,
                                          std::int64_t count, const Operand& experts);

/// Adds `matrix` to what will be saved: its parts as "NAME.codes" and so on, and its format as the
/// metadata "NAME.quantization".
SINTER_API void put_quantized(Safetensors& file, const std::string& name,
                              const QuantizedMatrix& matrix);
/// Throws if the file has no such matrix, or has it in a newer version of the format.
SINTER_API QuantizedMatrix get_quantized(const Safetensors& file, const std::string& name);

/// A graph in which each chosen parameter is quantized, if it is a floating matrix that a product
/// has on its right, transposed or not, or with `dynamic` a convolution's weights. It is an error
/// if none is. With `samples`, each the arguments of one call, those products take int8 inputs. The
/// state starts anew.
SINTER_API Graph quantize(const Graph& graph, const nn::Selector& chosen,
                          const Quantization& format = {},
                          const std::vector<std::vector<Tensor>>& samples = {});

}  // namespace sinter
