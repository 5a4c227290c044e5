#include "targets/cuda/libraries/installed.h"

#include "graph/support/fail.h"
#include "graph/support/settings.h"
#include "graph/types/symbolic.h"
#include "targets/cache/code_generator.h"
#include "targets/cuda/gpu.h"
#include "targets/program/matmul_terms.h"

namespace sinter::targets::cuda {
namespace {

/// Both libraries count 10,000 for a major version and 100 for a minor one.
std::string objection_of(const char* library, std::size_t version, const std::string& cause) {
  // cuDNN goes on with a line for each engine that it has tried.
  return text("{} {}.{}.{} declines it: {}", library, version / 10000, version / 100 % 100,
              version % 100, cause.substr(0, cause.find('\n')));
}

/// Its addresses are made up, and only as aligned as real ones would be.
Product sample_of(const schedulers::LibraryMatmul& matmul) {
  constexpr std::uint64_t start = 256;
  const auto matrix = [&](const schedulers::LibraryMatmul::Operand& operand) {
    return Product::Matrix{start + ir::estimate(operand.offset) * size_of(matmul.dtype),
                           ir::estimate(operand.row_stride), ir::estimate(operand.column_stride),
                           ir::estimate(operand.batch_stride)};
  };
  return {{.element = element_of(matmul.dtype),
           .batches = ir::estimate(matmul.batches),
           .rows = ir::estimate(matmul.rows),
           .columns = ir::estimate(matmul.columns),
           .depth = ir::estimate(matmul.depth),
           .left = matrix(matmul.left),
           .right = matrix(matmul.right),
           .result = start,
           .result_stride = ir::estimate(matmul.columns),
           .bias = matmul.bias == passes::none ? 0 : start,
           .addend = matmul.addend == passes::none ? 0 : start,
           .activation = activation_of(matmul.activation)}};
}

}  // namespace

InstalledLibraries::InstalledLibraries(int index, Gpu& (*start_gpu)(int))
    : index_(index), start_gpu_(start_gpu) {
  const CUdevice device = usable_device(index);
  const Platform platform = platform_of(device);
  const auto find = [&](const char* name, bool is_wanted, std::size_t (*open)(const Platform&)) {
    try {
      if (!is_wanted) fail("its setting is off");
      return open(platform);
    } catch (const Error& error) {
      absences_.push_back(text("{} is not used: {}", name, error.what()));
      return std::size_t{0};
    }
  };
  cublas_version_ = find("cuBLASLt", fixed_settings().cublas, open_cublas);
  cudnn_version_ = find("cuDNN", fixed_settings().cudnn, open_cudnn);
  for_algorithms_ = new_gpu_libraries(platform);
  identity_ =
      hash_of(std::string_view(name_of(device)), platform.driver, cublas_version_, cudnn_version_);
}

InstalledLibraries::Objection InstalledLibraries::objection_to(
    const schedulers::LibraryMatmul& matmul) const {
  const Product whole = sample_of(matmul);
  if (std::min({whole.batches, whole.rows, whole.columns, whole.depth}) <= 0) return std::nullopt;
  Gpu& gpu = start_gpu_(index_);
  const Context::Scope scope(gpu.context);
  try {
    gpu.matmul.load();
    runtime::cuda::for_each_part(whole, [&](const Product& part) {
      gpu.matmul.prepare(part);
      return 0;
    });
  } catch (const Error& error) {
    return objection_of("cuBLASLt", cublas_version_, error.what());
  }
  return std::nullopt;
}

std::vector<InstalledLibraries::Objection> InstalledLibraries::objections_to(
    std::span<const schedulers::SizedClaim> claims) const {
  Gpu& gpu = start_gpu_(index_);
  std::vector<Objection> objections(claims.size());
  run_on_large_stacks(claims.size(), [&](std::size_t i) {
    const Context::Scope scope(gpu.context);
    if (const std::optional<std::string> cause = gpu.cudnn.prepare(claims[i]))
      objections[i] = objection_of("cuDNN", cudnn_version_, *cause);
  });
  return objections;
}

}  // namespace sinter::targets::cuda
