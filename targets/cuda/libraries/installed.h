#pragma once

#include "schedulers/rules/algorithm_library.h"
#include "schedulers/rules/libraries.h"

namespace sinter::targets::cuda {

class Gpu;

/// The libraries that suit one GPU. Finding them starts neither them nor the GPU; the first
/// question about an operation does.
class InstalledLibraries final : public schedulers::Libraries {
 public:
  InstalledLibraries(int index, Gpu& (*start_gpu)(int index));

  bool has_cublas() const { return cublas_version_ != 0; }
  bool has_cudnn() const { return cudnn_version_ != 0; }
  schedulers::AlgorithmLibraries for_algorithms() const { return for_algorithms_; }

  Hash identity() const override { return identity_; }
  std::vector<std::string> absences() const override { return absences_; }
  Objection objection_to(const schedulers::LibraryMatmul& matmul) const override;
  std::vector<Objection> objections_to(
      std::span<const schedulers::SizedClaim> claims) const override;

 private:
  int index_;
  Gpu& (*start_gpu_)(int);
  std::vector<std::string> absences_;
  /// 0 for one that is not used.
  std::size_t cublas_version_ = 0;
  std::size_t cudnn_version_ = 0;
  Hash identity_;
  std::vector<const schedulers::AlgorithmLibrary*> for_algorithms_;
};

}  // namespace sinter::targets::cuda
