#pragma once

#include <memory>
#include <string_view>
#include <variant>

#include "graph/named/algorithms.h"
#include "graph/named/attention.h"
#include "graph/named/convolution.h"
#include "graph/named/factorizations.h"
#include "graph/named/layers.h"
#include "graph/support/hash.h"

/// The typed attributes of named operations. Each struct has a `kind` and lists its members in
/// `fields`; an enum among them has a `names_of`. One whose operation a device may take whole also
/// has a `result_type`, which checks all that its kernels rely on, and `slacks` for what symbols
/// leave open. An operation with several results is a node for each, told apart by `result`.
namespace sinter::ir {

/// A function that only its body describes.
struct NoParameters {
  static constexpr const char* kind = "";
  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

using Parameters =
    std::variant<NoParameters, AttentionParameters, ConvolutionParameters, PoolingParameters,
                 ResizeParameters, NormParameters, SoftmaxParameters, GeluParameters,
                 QuantizedParameters, SortParameters, TopParameters, FourierParameters,
                 FactorizationParameters, MatrixParameters>;

/// Some parameters are large, and every node would be as large as they.
class SharedParameters {
 public:
  SharedParameters() = default;
  SharedParameters(Parameters parameters);
  template <class Kind, const char* const* = &Kind::kind>
  SharedParameters(Kind parameters) : SharedParameters(Parameters(std::move(parameters))) {}

  const Parameters& operator*() const;

 private:
  std::shared_ptr<const Parameters> held_;
};

std::string_view kind_of(const Parameters& parameters);
/// Throws for a kind that is not known.
Parameters default_parameters(std::string_view kind);

/// An operation that stays whole until the device's libraries have been offered it. If it has a
/// `with_leading_axis`, which gives the parameters for operands with one more axis in front, it
/// stays whole under `vmap` too.
template <class Kind>
concept Algorithm = Kind::is_algorithm;

bool is_algorithm(const Parameters& parameters);
/// Its `result`; 0 if it has only one.
int result_number(const Parameters& parameters);
Parameters with_result(Parameters parameters, int number);
/// The same for all the results of one operation.
Hash hash_but_result(const Parameters& parameters);

template <class T>
concept NamedEnum = std::is_enum_v<T> && requires(T value) { names_of(value); };

std::string_view to_string(NamedEnum auto value) {
  return names_of(value)[static_cast<std::size_t>(value)];
}

}  // namespace sinter::ir
