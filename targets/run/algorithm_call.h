#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "targets/plan/plan.h"

namespace sinter::targets {

/// An algorithm that a library has taken, with the sizes of one run. Its tensors are dense and
/// row-major, and at least one result has elements.
struct SizedAlgorithm {
  struct Tensor {
    DType dtype = f32;
    std::vector<std::int64_t> extents;

    /// A negative axis counts from the end.
    std::int64_t extent(int axis) const {
      return extents[axis < 0 ? std::ssize(extents) + axis : axis];
    }
    std::int64_t elements() const;
  };

  /// A Dim among them may be symbolic: take its value from the extents of a result.
  ir::SharedParameters parameters;
  std::vector<Tensor> operands;
  /// Those that are wanted, by the `result` of their parameters.
  std::map<int, Tensor> results;
};

void hash_into(Hasher& hasher, const SizedAlgorithm& algorithm);

/// Where its tensors lie. Operands must not be written, and no result overlaps anything else.
struct AlgorithmAddresses {
  std::vector<const void*> operands;
  std::map<int, void*> results;

  template <class T>
  const T* operand(int index) const {
    return static_cast<const T*>(operands[index]);
  }
  /// Null if it is not wanted.
  template <class T>
  T* result(int number) const {
    return results.contains(number) ? static_cast<T*>(results.at(number)) : nullptr;
  }
  friend bool operator==(const AlgorithmAddresses&, const AlgorithmAddresses&) = default;
};

// These two read the operands of a `ClaimCall` with an `AlgorithmClaim`, as `PreparedPlan` lists
// them.

/// Nothing if all its results are empty.
std::optional<SizedAlgorithm> sized_algorithm(const ClaimCall& step, const std::uint64_t* sizes);
AlgorithmAddresses algorithm_addresses(const ClaimCall& step, const std::uint64_t* addresses);

}  // namespace sinter::targets
