#pragma once

#include <map>
#include <string>

#include "work.h"

namespace bench {

/// A graph of one input and one f32 output as a C library for the CPU, loaded into this process.
/// Its buffers are in huge pages, as the process's own are.
class Library {
 public:
  Library(const sn::Graph& graph, const Tensor& input, const std::map<std::string, sn::Dim>& dims,
          sn::WeightsMode mode);

  /// The next call overwrites the result.
  Tensor operator()() const;

 private:
  int (*call_)(const void*, std::size_t, const void*, void*) = nullptr;
  void* weights_ = nullptr;
  std::int64_t weights_bytes_ = 0;
  void* input_ = nullptr;
  float* output_ = nullptr;
  Tensor result_;
};

}  // namespace bench
