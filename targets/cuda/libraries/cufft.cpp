#include "targets/cuda/libraries/cufft.h"

#include <algorithm>

#include "graph/support/fail.h"
#include "passes/complex/fourier.h"

namespace sinter::targets::cuda {
namespace {

void check_cufft(const char* call, int result) {
  constexpr int lacks_memory = 2;
  if (result == lacks_memory) fail("{} failed: the GPU is out of memory", call);
  if (result != 0) fail("{} failed with the cufftResult {}", call, result);
}

/// Its few declarations are repeated here, so that a build needs no more of the toolkit.
struct CufftFunctions {
  using Handle = int;
  using Size = long long;
  enum class Type : int { r2c = 0x2a, c2c = 0x29, d2z = 0x6a, z2z = 0x69 };
  template <class... Parameters>
  using Call = Function<int(Parameters...), check_cufft>;

  SharedLibrary library;
  Call<int*> version{library, "cufftGetVersion"};
  Call<Handle*> create{library, "cufftCreate"};
  Call<Handle> destroy{library, "cufftDestroy"};
  Call<Handle, int> set_allocating{library, "cufftSetAutoAllocation"};
  Call<Handle, int, Size*, Size*, Size, Size, Size*, Size, Size, Type, Size, std::size_t*> plan{
      library, "cufftMakePlanMany64"};
  Call<Handle, void*> set_workspace{library, "cufftSetWorkArea"};
  Call<Handle, CUstream> set_stream{library, "cufftSetStream"};
  Call<Handle, const void*, void*, int> execute{library, "cufftXtExec"};
};

class CufftPlan final : public GpuRoutine {
 public:
  CufftPlan(const CufftFunctions& cufft, const SizedAlgorithm& algorithm) : cufft_(cufft) {
    using enum CufftFunctions::Type;
    const auto& how = std::get<ir::FourierParameters>(*algorithm.parameters);
    const SizedAlgorithm::Tensor& signal = algorithm.operands[0];
    CufftFunctions::Size length = signal.extent(how.axis);
    const CufftFunctions::Size lines = signal.elements() / length / (how.is_real ? 1 : 2);
    // They are either all rows, which need no layout, or all columns of one matrix.
    const bool are_rows =
        how.is_real || std::all_of(signal.extents.begin() + how.axis + 1, signal.extents.end() - 1,
                                   [](std::int64_t extent) { return extent == 1; });
    CufftFunctions::Size* const layout = are_rows ? nullptr : &length;
    const CufftFunctions::Size stride = are_rows ? 1 : lines;
    const auto type = signal.dtype == f64 ? (how.is_real ? d2z : z2z) : (how.is_real ? r2c : c2c);
    direction_ = how.is_inverse ? 1 : -1;
    cufft.create(&handle_);
    try {
      cufft.set_allocating(handle_, 0);
      cufft.plan(handle_, 1, &length, layout, stride, 1, layout, stride, 1, type, lines,
                 &workspace_bytes_);
    } catch (const Error&) {
      cufft.destroy.unchecked(handle_);
      throw;
    }
  }
  CufftPlan(const CufftPlan&) = delete;
  CufftPlan& operator=(const CufftPlan&) = delete;
  ~CufftPlan() override { cufft_.destroy.unchecked(handle_); }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  void enqueue(const AlgorithmAddresses& addresses, void* workspace, CUstream stream) override {
    cufft_.set_stream(handle_, stream);
    if (workspace_bytes_ > 0) cufft_.set_workspace(handle_, workspace);
    cufft_.execute(handle_, addresses.operands[0], addresses.results.at(0), direction_);
  }

 private:
  const CufftFunctions& cufft_;
  CufftFunctions::Handle handle_ = 0;
  std::size_t workspace_bytes_ = 0;
  int direction_ = 0;
};

class Cufft final : public GpuLibrary {
 public:
  explicit Cufft(const Platform& platform) : platform_(platform) {}

  const char* name() const override { return "cuFFT"; }
  bool knows(const ir::Parameters& parameters) const override {
    return std::holds_alternative<ir::FourierParameters>(parameters);
  }
  Objection objection_to(const ir::Parameters& parameters,
                         std::span<const ir::TensorType> operands) const override {
    const auto& how = std::get<ir::FourierParameters>(parameters);
    if (how.gives_reals()) return "would overwrite the spectrum";
    if (how.divisor != ir::FourierParameters::Divisor::one) return "does not scale its results";
    if (how.is_real) return std::nullopt;
    const Shape lines = passes::lines_of(operands[0].shape, how.axis);
    if (lines[0] != 1 && lines[2] != 1) return "has no layout for a batch of matrices' columns";
    return std::nullopt;
  }
  std::unique_ptr<GpuRoutine> prepare(const SizedAlgorithm& algorithm) const override {
    return std::make_unique<CufftPlan>(*functions_, algorithm);
  }

 private:
  std::string open() const override {
    functions_ = open_suitable(platform_, [](int toolkit) {
      return std::make_unique<const CufftFunctions>(
          CufftFunctions{toolkit_library("cuFFT", text("libcufft.so.{}", toolkit - 1))});
    });
    int version = 0;
    functions_->version(&version);
    return text("{}.{}.{}", version / 1000, version % 1000 / 100, version % 100);
  }

  Platform platform_;
  mutable std::unique_ptr<const CufftFunctions> functions_;
};

}  // namespace

const GpuLibrary* new_cufft(const Platform& platform) {
  return new Cufft(platform);
}

}  // namespace sinter::targets::cuda
