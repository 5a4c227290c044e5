#pragma once

#include "targets/cpu/libraries/host_library.h"

namespace sinter::targets {

/// The LAPACK in OpenBLAS, for the algorithms of `ir::MatrixParameters`.
class Lapack final : public HostLibrary {
 public:
  const char* name() const override { return "OpenBLAS"; }
  bool knows(const ir::Parameters& parameters) const override {
    return std::holds_alternative<ir::MatrixParameters>(parameters);
  }
  Objection objection_to(const ir::Parameters& parameters,
                         std::span<const ir::TensorType> operands) const override;
  void run(const SizedAlgorithm& algorithm, const AlgorithmAddresses& addresses,
           Team& team) const override;

 private:
  std::string open() const override;
};

}  // namespace sinter::targets
