#pragma once

#include <sinter/export.h>
#include <sinter/graph.h>
#include <sinter/nn/selector.h>
#include <sinter/safetensors.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <string>
#include <vector>

/// Weights of 8 or 4 bits, which are unpacked inside the products that use them.
namespace sinter {

/// For `Quantization::block`: one scale for each row, that is, for each output channel.
inline constexpr std::int64_t per_channel = 0;

struct Quantization {
  /// 8 or 4.
  int bits = 8;
  /// How many neighbours in a row share a scale: a power of two from 32 to 65,536, or
  /// `per_channel`.
  std::int64_t block = 32;
  /// Whether products round each block of their input's rows to int8, by its own largest magnitude.
  /// That takes no calibration. With `per_channel`, convolutions are quantized too, with a scale
  /// for each sample.
  bool dynamic = false;
  friend bool operator==(const Quantization&, const Quantization&) = default;
};

/// A matrix [rows, columns] whose elements are `(code - 2^(bits - 1)) * scale`. Like a Tensor, it
/// is a cheap handle. It is a tree of buffers: saved and moved with a module, but never trained.
class SINTER_API QuantizedMatrix {
 public:
  struct Parts {
    Quantization format = {};
    std::int64_t columns = 0;
    /// Of the matrix that it stands for.
    DType dtype = f32;
    /// u8 [rows, padded columns * bits / 8]. A row is padded to whole blocks, or per channel to a
    /// multiple of 32. With 4 bits, each 16 bytes hold 32 codes: the first 16 in their low halves.
    Tensor codes = {};
    /// Floating [rows, blocks in a row].
    Tensor scales = {};
    /// Floating [columns], or an empty handle. Products round `x / input_scales` to int8, and the
    /// codes and scales give the matrix times `input_scales`.
    Tensor input_scales = {};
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
