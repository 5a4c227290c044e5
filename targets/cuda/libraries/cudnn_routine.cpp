#include "targets/cuda/libraries/cudnn_routine.h"

#include "graph/support/fail.h"

#if SINTER_HAS_CUDNN

#include <cudnn_frontend.h>

#include <bit>

#include "targets/host/shared_library.h"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace sinter::targets::cuda {
namespace {

namespace fe = cudnn_frontend;
using schedulers::SizedClaim;
using Routine = ir::Claim::Routine;
using Numbers = std::vector<std::int64_t>;
using Tensor = std::shared_ptr<fe::graph::Tensor_attributes>;

void check(const fe::error_t& status) {
  if (status.is_bad()) fail("{}", status.err_msg);
}

void check(const char* call, cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    fail("{} failed with status {}", call, static_cast<int>(status));
}

fe::DataType_t type_of(DType dtype) {
  return dtype == f32   ? fe::DataType_t::FLOAT
         : dtype == f16 ? fe::DataType_t::HALF
                        : fe::DataType_t::BFLOAT16;
}

/// cuDNN lists the channels second, and sweeps two axes at least.
void list_as_image(SizedClaim::Tensor& tensor) {
  if (tensor.extents.size() == 3) {
    tensor.extents.insert(tensor.extents.begin() + 1, 1);
    tensor.strides.insert(tensor.strides.begin() + 1, tensor.strides[0]);
  }
  for (Numbers* numbers : {&tensor.extents, &tensor.strides})
    std::rotate(numbers->begin() + 1, numbers->end() - 1, numbers->end());
}

class FrontendRoutine final : public CudnnRoutine {
 public:
  FrontendRoutine(cudnnHandle_t handle, SizedClaim problem) : problem_(std::move(problem)) {
    const DType dtype = problem_.tensors[0].dtype;
    graph_.set_io_data_type(type_of(dtype))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    problem_.claim.is_attention() ? describe_attention() : describe_convolution();
    check(graph_.validate());
    check(graph_.build_operation_graph(handle));
    check(graph_.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}));
    if (!problem_.claim.is_attention()) {
      using Note = fe::NumericalNote_t;
      std::vector refused{Note::NONDETERMINISTIC, Note::REDUCED_PRECISION_REDUCTION, Note::FFT,
                          Note::WINOGRAD};
      if (dtype == f32 && !problem_.allows_tf32)
        refused.insert(refused.end(), {Note::TENSOR_CORE, Note::DOWN_CONVERT_INPUTS});
      graph_.deselect_numeric_notes(refused);
    }
    check(graph_.check_support());
    check(graph_.build_plans());
    check(graph_.get_workspace_size(workspace_bytes_));
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  void enqueue(cudnnHandle_t handle, cudaStream_t stream, std::span<void* const> addresses,
               void* workspace) const override {
    std::unordered_map<std::int64_t, void*> by_number;
    for (void* address : addresses) by_number.emplace(by_number.size() + 1, address);
    check("cudnnSetStream", fe::detail::set_stream(handle, stream));
    const std::lock_guard lock(mutex_);
    check(graph_.execute(handle, by_number, workspace));
  }

 private:
  /// Tensors are described in their order, and numbered from 1.
  fe::graph::Tensor_attributes& describe_next(fe::graph::Tensor_attributes& attributes) {
    const SizedClaim::Tensor& tensor = problem_.tensors[described_++];
    return attributes.set_uid(described_)
        .set_dim(tensor.extents)
        .set_stride(tensor.strides)
        .set_data_type(type_of(tensor.dtype));
  }
  Tensor next_operand() {
    fe::graph::Tensor_attributes attributes;
    return graph_.tensor(describe_next(attributes));
  }
  void next_result(const Tensor& tensor) { describe_next(tensor->set_output(true)); }

  template <class Attributes>
  Attributes sweep() const {
    const auto for_two = [](Numbers numbers, std::int64_t neutral) {
      if (numbers.size() == 1) numbers.insert(numbers.begin(), neutral);
      return numbers;
    };
    const ir::Claim& claim = problem_.claim;
    return Attributes()
        .set_padding(for_two(claim.padding, 0))
        .set_stride(for_two(claim.strides, 1))
        .set_dilation(for_two(claim.dilations, 1));
  }

  void describe_convolution() {
    std::ranges::for_each(problem_.tensors, list_as_image);
    const Tensor first = next_operand();
    const Tensor second = next_operand();
    switch (problem_.claim.routine) {
      case Routine::image_gradient:
        return next_result(
            graph_.conv_dgrad(first, second, sweep<fe::graph::Conv_dgrad_attributes>()));
      case Routine::weight_gradient:
        return next_result(
            graph_.conv_wgrad(first, second, sweep<fe::graph::Conv_wgrad_attributes>()));
      default:
        next_result(graph_.conv_fprop(first, second, sweep<fe::graph::Conv_fprop_attributes>()));
    }
  }

  template <class Attributes>
  Attributes scoring() {
    const ir::Claim& claim = problem_.claim;
    Attributes attributes;
    attributes.set_attn_scale(std::bit_cast<float>(claim.scale)).set_causal_mask(claim.is_causal);
    if (claim.has_bias) attributes.set_bias(next_operand());
    return attributes;
  }

  /// These results have their positions before their heads.
  void next_rows(const Tensor& tensor) {
    SizedClaim::Tensor& rows = problem_.tensors[described_];
    for (Numbers* numbers : {&rows.extents, &rows.strides}) std::swap((*numbers)[1], (*numbers)[2]);
    next_result(tensor);
  }

  void describe_attention() {
    const Tensor query = next_operand();
    const Tensor key = next_operand();
    const Tensor value = next_operand();
    if (problem_.claim.routine == Routine::attention) {
      const bool gives_totals = problem_.tensors.back().dtype == f32;
      const auto [result, totals] =
          graph_.sdpa(query, key, value,
                      scoring<fe::graph::SDPA_attributes>().set_generate_stats(gives_totals));
      next_rows(result);
      if (gives_totals) next_result(totals);
      return;
    }
    auto attributes = scoring<fe::graph::SDPA_backward_attributes>();
    // Only with the gradient of the scores in its workspace does it add in a fixed order.
    constexpr std::int64_t most_stored_scores = std::int64_t{1} << 29;
    const Numbers& queries = problem_.tensors[0].extents;
    attributes.set_deterministic_algorithm(queries[0] * queries[1] * queries[2] *
                                               problem_.tensors[1].extents[2] <=
                                           most_stored_scores);
    const Tensor result = next_operand();
    const Tensor cotangent = next_operand();
    const Tensor totals = next_operand();
    for (const Tensor& gradient :
         graph_.sdpa_backward(query, key, value, result, cotangent, totals, attributes))
      next_rows(gradient);
  }

  SizedClaim problem_;
  fe::graph::Graph graph_;
  int described_ = 0;
  std::int64_t workspace_bytes_ = 0;
  mutable std::mutex mutex_;
};

SharedLibrary open_library(const char* title, const std::string& file) {
  return {title, {file.c_str(), ("/usr/local/cuda/lib64/" + file).c_str()}};
}

}  // namespace

std::size_t open_cudnn(const Platform& platform) {
  constexpr std::size_t oldest = 90500;
  if (platform.capability < 80) fail("its attention and its bf16 need compute capability 8.0");
  static const SharedLibrary library = [] {
    const SharedLibrary opened = open_library("cuDNN", "libcudnn.so.9");
    fe::cudnn_dlhandle = opened.handle();
    return opened;
  }();
  const std::size_t version = fe::detail::get_backend_version();
  if (version < oldest) fail("it is older than 9.5");
  const std::size_t built_for =
      reinterpret_cast<decltype(&cudnnGetCudartVersion)>(library.symbol("cudnnGetCudartVersion"))();
  if (const auto mismatch = mismatch_of(static_cast<int>(built_for / 1000), platform))
    fail("its build for {}", *mismatch);
  // The front end opens CUDA's runtime by its bare name, which then finds it loaded.
  open_suitable(platform, [](int toolkit) {
    return open_library("CUDA's runtime", text("libcudart.so.{}", toolkit));
  });
  return version;
}

cudnnHandle_t new_cudnn_handle() {
  cudnnHandle_t handle = nullptr;
  check("cudnnCreate", fe::detail::create_handle(&handle));
  return handle;
}

std::shared_ptr<const CudnnRoutine> make_cudnn_routine(cudnnHandle_t handle, SizedClaim problem) {
  return std::make_shared<FrontendRoutine>(handle, std::move(problem));
}

}  // namespace sinter::targets::cuda

#else

namespace sinter::targets::cuda {

std::size_t open_cudnn(const Platform& /*platform*/) {
  fail("this build of Sinter left out cuDNN");
}

cudnnContext* new_cudnn_handle() {
  fail("this build of Sinter left out cuDNN");
}

std::shared_ptr<const CudnnRoutine> make_cudnn_routine(cudnnContext* /*handle*/,
                                                       schedulers::SizedClaim /*problem*/) {
  fail("this build of Sinter left out cuDNN");
}

}  // namespace sinter::targets::cuda

#endif
