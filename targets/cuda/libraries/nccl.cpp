#include "targets/cuda/libraries/nccl.h"

#include <array>
#include <mutex>

#include "graph/support/fail.h"
#include "targets/collective/world.h"
#include "targets/cuda/driver/driver.h"

namespace sinter::targets::cuda {
namespace {

void check_nccl(const char* call, int result);

/// NCCL is no part of the toolkit, so its few declarations are repeated here.
struct Nccl {
  using Communicator = void*;
  using Id = std::array<char, 128>;
  enum class Type : int { uint8 = 1, uint32 = 3, uint64 = 5, float32 = 7, float64 = 8 };
  static constexpr int sum = 0;
  template <class... Parameters>
  using Call = Function<int(Parameters...), check_nccl>;
  /// `Options` are the operator, the root, or both.
  template <class... Options>
  using Collective =
      Call<const void*, void*, std::size_t, Type, Options..., Communicator, CUstream>;

  SharedLibrary library{"NCCL", {"libnccl.so.2"}};
  Function<const char*(int), check_nccl> describe{library, "ncclGetErrorString"};
  Call<Id*> make_id{library, "ncclGetUniqueId"};
  Call<Communicator*, int, Id, int> join{library, "ncclCommInitRank"};
  Collective<int> all_reduce{library, "ncclAllReduce"};
  Collective<> all_gather{library, "ncclAllGather"};
  Collective<int> reduce_scatter{library, "ncclReduceScatter"};
  Collective<int> broadcast{library, "ncclBroadcast"};
  Collective<int, int> reduce{library, "ncclReduce"};
};

const Nccl& nccl() {
  static const Nccl functions;
  return functions;
}

void check_nccl(const char* call, int result) {
  if (result == 0) return;
  fail("{} failed: {}; each rank needs a GPU of its own, and NCCL_DEBUG=WARN says more", call,
       nccl().describe.unchecked(result));
}

Nccl::Type summed_as(DType dtype) {
  if (dtype == f32) return Nccl::Type::float32;
  if (dtype == f64) return Nccl::Type::float64;
  return size_of(dtype) == 4 ? Nccl::Type::uint32 : Nccl::Type::uint64;
}

/// This rank's GPU among the others'. It is never destroyed.
class Link {
 public:
  explicit Link(const Context& context) : device(context.device()) {
    const world::Membership& member = world::membership();
    Nccl::Id own{};
    Nccl::Id shared{};
    if (member.rank == 0) nccl().make_id(&own);
    world::start({ir::Op::broadcast_from, u8, member.size, 0, sizeof own}, &own, &shared).get();
    nccl().join(&communicator_, member.size, shared, member.rank);
    driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  }

  void enqueue(const ir::Exchange& exchange, const void* from, void* to) const {
    const auto count = static_cast<std::size_t>(exchange.count);
    const Nccl::Type type = summed_as(exchange.dtype);
    switch (exchange.op) {
      case ir::Op::all_reduce:
        return nccl().all_reduce(from, to, count, type, Nccl::sum, communicator_, stream);
      case ir::Op::reduce_scatter:
        return nccl().reduce_scatter(from, to, count, type, Nccl::sum, communicator_, stream);
      case ir::Op::all_gather:
        return nccl().all_gather(from, to, exchange.bytes(), Nccl::Type::uint8, communicator_,
                                 stream);
      case ir::Op::broadcast_from:
        return nccl().broadcast(from, to, exchange.bytes(), Nccl::Type::uint8, exchange.root,
                                communicator_, stream);
      case ir::Op::reduce_to:
        driver().cuMemsetD8Async(device_pointer(to), 0, exchange.bytes(), stream);
        return nccl().reduce(from, to, count, type, Nccl::sum, exchange.root, communicator_,
                             stream);
      default: fail_internal("{} is not a collective", exchange.op);
    }
  }

  const Device device;
  CUstream stream = nullptr;
  /// NCCL lets one thread at a time use a communicator.
  std::mutex mutex;

 private:
  Nccl::Communicator communicator_ = nullptr;
};

}  // namespace

GpuExchanges::~GpuExchanges() {
  if (!pending_.empty()) context_.clean_up([&] { await({}); });
}

void GpuExchanges::start(const ir::Exchange& exchange, const void* source, void* destination) {
  if (exchange.count == 0) {
    pending_.emplace_back(context_.stream());
    return;
  }
  world::agree_on_gpus(exchange);
  static Link& link = *new Link(context_);
  if (link.device != context_.device()) {
    fail("{}: a rank exchanges tensors of one GPU only, which is {}; got one on {}", exchange.op,
         link.device, context_.device());
  }
  const std::lock_guard lock(link.mutex);
  Event(context_.stream()).hold_back(link.stream);
  link.enqueue(exchange, source, destination);
  pending_.emplace_back(link.stream);
}

void GpuExchanges::await(const Await& step) {
  for (; std::ssize(pending_) > step.unfinished; pending_.pop_front())
    pending_.front().hold_back(context_.stream());
}

}  // namespace sinter::targets::cuda
