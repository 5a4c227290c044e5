#pragma once

#include <sinter/shape.h>

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "graph/types/symbolic.h"
#include "passes/fusion/kernel.h"

namespace sinter::passes {

/// A position along one axis of a tensor: `offset + sum(coefficient * variable)`.
struct Index {
  struct Term {
    int variable = 0;
    Dim coefficient;
    friend bool operator==(const Term&, const Term&) = default;
  };
  std::vector<Term> terms;  ///< Sorted by variable. No coefficient is 0.
  Dim offset;

  static Index of(int variable) { return {{{variable, 1}}, 0}; }
  Dim coefficient(int variable) const;
  friend bool operator==(const Index&, const Index&) = default;
};

Index operator+(const Index& a, const Index& b);
Index operator+(Index a, const Dim& offset);
Index operator*(const Index& index, const Dim& factor);
void hash_into(Hasher& hasher, const Index& index);

/// One index for each axis of a tensor.
using Position = std::vector<Index>;

/// The variables that indices are made of: first the loop axes, then whatever is derived from them.
class IndexSpace {
 public:
  struct Variable {
    enum class Kind : std::uint8_t { axis, quotient, remainder, value };
    Kind kind = Kind::axis;
    Dim low;
    Dim high;
    bool is_bounded = true;
    Index dividend;  ///< For a quotient or remainder, as is `divisor`.
    Dim divisor;
    ValueId value = none;
  };

  explicit IndexSpace(const std::vector<Dim>& extents);

  const Variable& operator[](int variable) const { return variables_[variable]; }
  /// An index computed by the kernel, known to be below `extent`.
  Index from_value(ValueId value, const Dim& extent);
  /// True only if 0 <= index < extent is certain.
  bool is_within(const Index& index, const Dim& extent) const;
  /// The loop axes that `index` depends on, as bits. A computed index counts as depending on all.
  std::uint64_t axes_of(const Index& index) const;

  /// The quotient, rounded down, and the remainder.
  std::pair<Index, Index> divide(const Index& index, const Dim& divisor);
  /// The row-major element number of `position`.
  Index flatten(const Position& position, const Shape& shape) const;
  Position unflatten(Index flat, const Shape& shape);
  /// The position in a tensor of shape `to` of the element at `position` in shape `from`.
  Position reshape(const Position& position, const Shape& from, const Shape& to);

  /// Axes that, if split so that their inner part had the given extent, would spare a division.
  const std::map<int, Dim>& wanted_splits() const { return wanted_splits_; }

 private:
  std::optional<std::pair<Dim, Dim>> range(const Index& index) const;
  void request_split(const Index& index, const Dim& divisor);

  std::vector<Variable> variables_;
  std::map<int, Dim> wanted_splits_;
};

}  // namespace sinter::passes
