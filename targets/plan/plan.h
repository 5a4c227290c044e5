#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "graph/claim.h"
#include "graph/infer_type.h"
#include "graph/support/hash.h"
#include "passes/fusion/lowered_group.h"
#include "schedulers/rules/gpu/library_matmul.h"

namespace sinter::targets {

/// A place in memory: an allocation and a byte offset, never a pointer.
struct Buffer {
  enum class Allocation : std::uint8_t {
    input,   ///< Input `index` of the graph. Only state is ever written.
    result,  ///< Entry `index` of `Plan::results`, allocated for each call and handed to the
             ///< caller.
    arena,   ///< The plan's one block of temporary memory. Offsets are multiples of 256.
    status,  ///< A `Status`, which starts as zeros.
    block,   ///< Temporary memory number `index`, which an `Allocate` provides.
  };
  Allocation allocation = Allocation::arena;
  int index = 0;
  Dim offset;
  friend bool operator==(const Buffer&, const Buffer&) = default;
};

struct alignas(16) Status {
  /// A kernel that meets a bad index sets it to 1 plus what `ir::number_for_blame` gives the
  /// node to blame, in the graph that the plan was built for.
  std::int32_t word = 0;
  /// Kernels take it as a buffer of its own, because a C library's caller may supply the word.
  struct alignas(16) Report {
    std::int64_t index = 0;
    std::int64_t extent_plus_one = 0;  ///< 0 if what failed has no index.
  } report;
};

struct BufferUse {
  Buffer buffer;
  bool is_read = false;
  bool is_written = false;
  Dim bytes;  ///< How far from `buffer` it may reach.
};

inline BufferUse status_use(bool is_report = false) {
  if (!is_report) return {{Buffer::Allocation::status}, false, true, sizeof(Status::word)};
  return {{Buffer::Allocation::status, 0, offsetof(Status, report)},
          false,
          true,
          sizeof(Status::Report)};
}

using passes::ScalarArgument;
using passes::ScalarInput;

/// Whether a launch is a row of an `ArgumentTable`. If it `continues`, it may run at any time up to
/// the next launch that `ends`.
enum class Table : std::uint8_t { none, continues, ends };

/// Runs a compiled kernel. Nothing happens if `tasks` is 0.
struct KernelLaunch {
  int kernel = 0;  ///< Entry of `Plan::kernels`.
  std::vector<BufferUse> buffers;
  std::vector<ScalarArgument> scalars;
  /// CPU: independent pieces of work, whose results do not depend on how threads share them.
  /// GPU: blocks.
  Dim tasks;
  /// How many tasks a worker is handed at a time; at least 1. CPU: the fewest that are worth waking
  /// a thread for. Vulkan: the most that a multiprocessor may get in one submission.
  Dim grain = 1;
  /// GPU: threads in a block.
  Dim threads = 1;
  /// CPU: worker w of the description's workers has this many bytes at `scratch + w *
  /// scratch_bytes`. GPU: bytes of dynamic shared memory.
  Dim scratch_bytes;
  Buffer scratch;
  Table table = Table::none;
  /// An entry of `BuiltPlan::sites`, if those were kept. It is not stored with the plan.
  int site = passes::none;
};

/// Strides are in elements. One of `row_stride` and `column_stride` is the constant 1, and the
/// other is at least the extent of the unit-stride axis. `batch_stride` may be 0.
struct Matrix {
  Buffer buffer;
  Dim row_stride;
  Dim column_stride;
  Dim batch_stride;
};

/// result[b] = left[b] (rows by depth) times right[b] (depth by columns), by the vendor's library.
/// The result is dense and row-major. Any extent may be 0 at run time. Half types accumulate in
/// f32.
struct MatmulCall {
  DType dtype = f32;
  Dim batches;
  Dim rows;
  Dim columns;
  Dim depth;
  Matrix left;
  Matrix right;
  Buffer result;
  /// Each holds one buffer or none. They are added to the product before the activation: one
  /// element for each column, and a matrix like the result, which may be the same memory.
  std::vector<Buffer> bias;
  std::vector<Buffer> addend;
  schedulers::Activation activation = schedulers::Activation::none;
};

/// Strides are in elements.
struct StridedTensor {
  Buffer buffer;
  DType dtype = f32;
  std::vector<Dim> extents;
  std::vector<Dim> strides;
};

/// What a `schedulers::AlgorithmLibrary` is asked for.
struct AlgorithmClaim {
  std::string library;
  ir::SharedParameters parameters;
  std::vector<int> results;  ///< The number that the algorithm has for each of the call's.
};

/// Runs a routine of cuDNN, or an algorithm in a library.
struct ClaimCall {
  std::variant<ir::Claim, AlgorithmClaim> claim;
  std::vector<StridedTensor> operands;
  std::vector<StridedTensor> results;
};

/// The two regions do not overlap.
struct Copy {
  Buffer source;
  Buffer destination;
  Dim bytes;
};

/// Starts an `ir::Exchange`, and goes on. Until an Await covers it, nothing may write `source` or
/// touch `destination`.
struct Collective {
  ir::Op op = ir::Op::all_reduce;
  DType dtype = f32;
  int ranks = 1;
  int root = 0;
  Dim count;
  Buffer source;
  Buffer destination;
};

/// Waits for the collectives that have been started, apart from the latest `unfinished`.
struct Await {
  int unfinished = 0;
};

/// Waits for the steps before it, and writes a tensor to the log.
struct Print {
  std::string label;
  Buffer source;
  DType dtype = f32;
  std::vector<Dim> extents;
};

// The next five serve sizes that values decide. Later steps use such a symbol like any other, and
// in a loop it may get a new value each time round.

/// Waits for the steps before it, and gives `symbol` the i64 at `source`. A value outside the
/// symbol's bounds ends the run with an error that names `node`, which is numbered for blame. A
/// bad index that was met before ends it too.
struct ReadSize {
  Dim symbol;
  Buffer source;
  ir::NodeId node = ir::no_node;
};

/// Works out all of `values`, and then gives each symbol its own. Bounds hold as for `ReadSize`.
struct SetSizes {
  std::vector<Dim> symbols;
  std::vector<Dim> values;
  ir::NodeId node = ir::no_node;
};

/// Ends the run unless it holds. Its node is numbered for blame.
struct Require {
  ir::Requirement requirement;
};

/// Gives the block or the result that `buffer` starts `bytes` bytes, in place of what it had. Only
/// a device that `allocates` has this step and the next. A result that has one is not allocated
/// before it.
struct Allocate {
  Buffer buffer;
  Dim bytes;
};

/// No later step touches the block, until it is allocated again.
struct Release {
  int block = 0;
};

// Each of these three governs the steps that follow it. The counts include nested steps.

/// Runs the next `steps` steps for each value of the symbol `counter` from 0 to `times` - 1. It
/// appears only in the scalars and buffer offsets of those steps, and never with another counter.
struct Repeat {
  Dim counter;
  Dim times;
  int steps = 0;
};

/// Runs the next `steps` steps for as long as the byte at `condition` is not 0, and no bad index
/// has been met.
struct While {
  Buffer condition;
  int steps = 0;
};

/// Runs the next `then_steps` steps if the byte at `condition` is not 0, and otherwise the
/// `otherwise_steps` that follow those.
struct Branch {
  Buffer condition;
  int then_steps = 0;
  int otherwise_steps = 0;
};

using Step = std::variant<KernelLaunch, MatmulCall, Copy, Repeat, While, Branch, Collective, Await,
                          ClaimCall, Print, ReadSize, SetSizes, Require, Allocate, Release>;

/// How to compute a graph on one kind of device, as plain data. Steps run in order.
struct Plan {
  std::vector<Hash> kernels;  ///< The hash of each kernel's source.
  std::vector<Step> steps;
  Dim arena_bytes;
  std::vector<Dim> results;  ///< The bytes of each result allocation.
  /// For each output of the graph, the whole input or result allocation that holds it after the
  /// last step. Outputs may share one. An output that replaces state is always in that input.
  std::vector<Buffer> outputs;
  /// To be checked before the first step.
  std::vector<ir::Requirement> requirements;
};

}  // namespace sinter::targets
