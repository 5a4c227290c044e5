#include <algorithm>
#include <optional>
#include <utility>

#include "graph/support/log.h"
#include "graph/support/overloaded.h"
#include "targets/aot/programs.h"
#include "targets/program/bad_index.h"

namespace sinter::targets::aot {
namespace {

using Allocation = Buffer::Allocation;
using schedulers::driver::detail_factor;

/// What NVIDIA advises for cuBLASLt on its recent GPUs.
constexpr std::int64_t matmul_workspace_bytes = std::int64_t{32} << 20;
constexpr std::int64_t status_word_bytes = sizeof(Status::word);

bool writes_status(const KernelLaunch& launch) {
  return std::any_of(launch.buffers.begin(), launch.buffers.end(), [](const BufferUse& use) {
    return use.buffer.allocation == Allocation::status;
  });
}

class EntryWriter {
 public:
  EntryWriter(LibraryParts& library, const Entry& entry, const Plan& plan,
              const std::vector<int>& kernels, int first_index_status)
      : library_(library),
        entry_(entry),
        plan_(plan),
        kernels_(kernels),
        first_index_status_(first_index_status),
        is_gpu_(library.driver.is_gpu()),
        program_(library.driver, static_cast<int>(entry.symbols.size() + entry.inputs.size() +
                                                  entry.outputs.size())),
        inputs_(entry.graph.inputs.size()),
        results_(plan.results.size()) {}

  std::string write() {
    take_sizes();
    take_context();
    take_tensors();
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (!results_[i]) results_[i] = reserve(plan_.results[i]);
    }
    if (checks_indices(plan_)) open_status();
    add_steps(plan_.steps.size());
    for (const std::vector<Operand>& copy : final_copies_) program_.add(Kind::copy, copy);
    if (is_gpu_ && checks_indices(plan_)) close_device_status();
    // An empty buffer at the very end may still have its first element read.
    reserve(1);
    library_.arena_bytes = std::max(library_.arena_bytes, arena_end_);
    return program_.finish();
  }

 private:
  Operand number(const Dim& dim) { return program_.number(dim); }

  std::int64_t most(const Dim& bytes) const {
    constexpr std::int64_t beyond_any_machine = std::int64_t{1} << 56;
    const bool is_narrow = library_.driver.host() == schedulers::Architecture::wasm32;
    const std::int64_t bound = bytes.upper_bound();
    if (bound > (is_narrow ? INT32_MAX : beyond_any_machine)) {
      fail("{} may need more memory than {} has; lower the bounds of its dimensions", entry_.name,
           is_narrow ? "wasm32" : "any machine");
    }
    return bound;
  }

  Operand reserve(const Dim& bytes) {
    const std::int64_t start = arena_end_;
    arena_end_ = aligned(most(bytes + start), library_.arena_alignment());
    return value_in(Slot::arena, start);
  }

  void take_sizes() {
    for (const Dim& symbol : entry_.symbols) {
      const int status = library_.statuses.code_for(
          Failure::bad_size,
          text("{} is not from {} to {}", symbol, symbol.lower_bound(), symbol.upper_bound()));
      program_.require_within(status, value_in(next_argument_), symbol.lower_bound(),
                              symbol.upper_bound());
      program_.bind(symbol, next_argument_++);
    }
    for (const ir::Requirement& requirement : plan_.requirements) {
      const int status = library_.statuses.code_for(
          Failure::bad_size,
          text("{}: {}", ir::describe(entry_.graph[requirement.node]), requirement.expectation));
      program_.require_within(status, number(requirement.slack), 0, ProgramWriter::no_limit);
    }
  }

  void take_context() {
    require_arena(program_, library_);
    if (checks_indices(plan_)) reserve(sizeof(Status));
    written_regions_ = {value_in(Slot::arena), number(plan_.arena_bytes + arena_end_)};
    plan_arena_ = reserve(plan_.arena_bytes);
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const std::optional<Place>& place = entry_.places[i];
      if (!place) continue;
      const bool is_state = place->block == Place::Block::state;
      (is_state ? uses_state_ : uses_weights_) = true;
      const Slot weights = is_gpu_ ? Slot::device_weights : Slot::weights;
      inputs_[i] = value_in(is_state ? Slot::state : weights, place->offset);
    }
    if (uses_weights_ && !is_gpu_) require_weights(program_, library_);
    if (uses_state_) require_state(program_, library_);
  }

  /// The pointer of a tensor that has no elements may be anything, so it is replaced.
  Operand take_pointer(const ir::TensorType& type, const std::string& what,
                       std::vector<Operand>& regions) {
    most(type.bytes());
    const Operand pointer = value_in(next_argument_);
    const Operand bytes = number(type.bytes());
    if (type.bytes().lower_bound() <= 0) {
      program_.assign(next_argument_, bytes, pointer, value_in(Slot::arena));
    }
    require_pointer(program_, library_, pointer, library_.alignment_of(type.dtype), what);
    regions.insert(regions.end(), {pointer, bytes});
    ++next_argument_;
    return pointer;
  }

  Operand take_scalar(DType dtype, const std::string& what) {
    const Operand pointer = value_in(next_argument_++);
    require_pointer(program_, library_, pointer, 1, what);
    return program_.compute(Kind::read, {pointer, number(size_of(dtype))});
  }

  void take_tensors() {
    std::vector<Operand> read_regions;
    for (const int input : entry_.inputs) {
      const ir::Input& declared = entry_.graph.inputs[input];
      const std::string what = "the input " + declared.name;
      inputs_[input] = declared.kind == ir::InputKind::scalar
                           ? take_scalar(entry_.input_type(input).dtype, what)
                           : take_pointer(entry_.input_type(input), what, read_regions);
    }
    for (const int output : entry_.outputs) {
      const ir::TensorType& type = entry_.output_type(output);
      const Operand pointer =
          take_pointer(type, "the output " + entry_.graph.outputs[output].name, written_regions_);
      const Buffer& held = plan_.outputs[output];
      if (held.allocation == Allocation::result && !results_[held.index]) {
        results_[held.index] = pointer;
      } else {
        final_copies_.push_back({pointer, address(held), number(type.bytes())});
      }
    }
    if (uses_state_) {
      written_regions_.insert(written_regions_.end(),
                              {value_in(Slot::state), constant(library_.stored.state_bytes)});
    }
    const int status = library_.statuses.code_for(
        Failure::overlap,
        "an output, the arena or the state overlaps another of the call's buffers");
    std::vector operands{constant(status), constant(std::ssize(written_regions_) / 2)};
    operands.insert(operands.end(), written_regions_.begin(), written_regions_.end());
    operands.insert(operands.end(), read_regions.begin(), read_regions.end());
    program_.add(Kind::require_apart, operands);
  }

  Operand address(const Buffer& buffer) {
    std::optional<Operand> start;
    switch (buffer.allocation) {
      case Allocation::input: start = inputs_[buffer.index]; break;
      case Allocation::result: start = results_[buffer.index]; break;
      case Allocation::block: break;
      case Allocation::arena: start = plan_arena_; break;
      case Allocation::status:
        start = buffer.offset == 0 ? status_word_ : value_in(Slot::arena);
        break;
    }
    if (!start) fail_internal("a plan uses a buffer that has no place");
    return program_.sum(*start, number(buffer.offset));
  }

  /// For a step that is about to write there.
  Operand destination(const Buffer& buffer) {
    if (buffer.allocation == Allocation::input && !std::exchange(has_noted_write_, true))
      note_writing_state(program_);
    return address(buffer);
  }

  void require_clean(const Operand& word) {
    const Operand status = program_.compute(
        Kind::multiply_add, {word, constant(detail_factor), constant(first_index_status_)});
    program_.add(Kind::require_within, {status, word, constant(0), constant(0)});
  }

  void open_status() {
    // A user's pipeline fails without a report.
    if (!is_gpu_) {
      const Operand extent = report_member(offsetof(Status::Report, extent_plus_one));
      return program_.add(Kind::write, {extent, constant(0)});
    }
    // A caller that has its own word for bad indices is not kept waiting for the GPU.
    const Operand own = value_in(Slot::arena);
    const Operand callers = value_in(Slot::index_error);
    status_word_ = program_.compute(Kind::choose, {callers, callers, own});
    own_status_bytes_ =
        program_.compute(Kind::choose, {callers, constant(0), constant(status_word_bytes)});
    program_.add(Kind::clear, {own, own_status_bytes_});
  }
  void close_device_status() {
    require_clean(program_.compute(Kind::download, {status_word_, own_status_bytes_}));
  }

  /// Adds the next `count` steps, those nested in them included.
  void add_steps(std::size_t count) {
    for (const std::size_t end = next_step_ + count; next_step_ < end;) {
      std::visit([&](const auto& held) { add(held); }, plan_.steps[next_step_++]);
    }
  }

  /// The same, for steps that may not run.
  void add_body(std::size_t count) {
    const bool had_noted_write = has_noted_write_;
    add_steps(count);
    has_noted_write_ = had_noted_write;
  }

  Operand read_condition(const Buffer& condition) {
    if (is_gpu_ && checks_indices(plan_)) close_device_status();
    return program_.compute(is_gpu_ ? Kind::download : Kind::read,
                            {address(condition), constant(1)});
  }

  void add(const Repeat& repeat) {
    const Operand times = number(repeat.times);
    const Operand counter = program_.compute(Kind::maximum, {constant(0), constant(0)});
    program_.repeat_while(
        [&] { return program_.compute(Kind::multiply_add, {counter, constant(-1), times}); },
        [&] {
          program_.bind(repeat.counter, counter.base);
          add_body(repeat.steps);
          program_.add(Kind::multiply_add,
                       {constant(counter.base), counter, constant(1), constant(1)});
        });
  }

  void add(const While& loop) {
    program_.repeat_while([&] { return read_condition(loop.condition); },
                          [&] { add_body(loop.steps); });
  }

  void add(const Branch& branch) {
    const Operand condition = read_condition(branch.condition);
    program_.when(condition, [&] { add_body(branch.then_steps); });
    program_.when(program_.compute(Kind::choose, {condition, constant(0), constant(1)}),
                  [&] { add_body(branch.otherwise_steps); });
  }

  void add(const KernelLaunch& launch) {
    const int kernel = kernels_[launch.kernel];
    if (is_gpu_) {
      std::int64_t& shared = library_.driver.kernels[kernel].shared_bytes;
      shared = std::max(shared, most(launch.scratch_bytes));
      if (library_.driver.is_cuda() && launch.tasks.upper_bound() > INT32_MAX) {
        program_.require_within(library_.statuses.code_for(
                                    Failure::bad_size, "a kernel needs too many blocks for CUDA"),
                                number(launch.tasks), INT64_MIN, INT32_MAX);
      }
    }
    std::vector operands{constant(kernel), number(launch.tasks),
                         number(library_.driver.is_cuda() ? launch.threads : launch.grain),
                         number(launch.scratch_bytes), address(launch.scratch)};
    for (const BufferUse& use : launch.buffers)
      operands.push_back(use.is_written ? destination(use.buffer) : address(use.buffer));
    for (const ScalarArgument& scalar : launch.scalars) {
      operands.push_back(
          std::visit(Overloaded{[&](const Dim& dim) { return number(dim); },
                                [](const ir::Scalar& value) { return Operand{value.bits}; },
                                [&](ScalarInput input) { return *inputs_[input.index]; }},
                     scalar));
    }
    program_.add(Kind::launch, operands);
    if (!is_gpu_ && writes_status(launch)) {
      require_clean(program_.compute(Kind::read, {status_word_, constant(status_word_bytes)}));
    }
  }

  void add(const Copy& copy) {
    program_.add(Kind::copy,
                 {destination(copy.destination), address(copy.source), number(copy.bytes)});
  }

  /// cuBLASLt stores by columns, so it multiplies the transposes, in the opposite order.
  static void add(const Collective& step) {
    fail("cannot compile {} ahead of time: a library runs alone. Trace the graph without mpirun",
         step.op);
  }
  static void add(const Print& step) {
    fail(
        "cannot compile debug_print(\"{}\") ahead of time: a library has no log. Remove the call, "
        "or return the value",
        on_one_line(step.label));
  }
  static void add(const auto& /*step*/) { fail("a C library cannot yet find sizes from values"); }
  static void add(const Await& /*step*/) {}
  static void add(const ClaimCall& /*step*/) { fail_internal("a library's plan calls cuDNN"); }

  void add(const MatmulCall& call) {
    library_.driver.has_matmul = true;
    const Operand result = destination(call.result);
    if (!workspace_) workspace_ = reserve(matmul_workspace_bytes);
    if (call.depth.lower_bound() <= 0) {
      const Dim bytes = call.batches * call.rows * call.columns * size_of(call.dtype);
      const Operand unless_multiplied =
          program_.compute(Kind::choose, {number(call.depth), constant(0), number(bytes)});
      program_.add(Kind::clear, {result, unless_multiplied});
    }
    std::vector operands{constant(static_cast<int>(call.dtype)), number(call.batches),
                         number(call.depth), *workspace_, constant(matmul_workspace_bytes)};
    const auto add_matrix = [&](const Matrix& matrix, const Dim& height, const Dim& width) {
      const bool is_transposed = matrix.column_stride != 1;
      const Dim& dense = is_transposed ? height : width;
      // An axis of one element may come with any stride, but cuBLASLt checks it all the same.
      const Dim leading = max(is_transposed ? matrix.column_stride : matrix.row_stride, dense);
      operands.insert(operands.end(), {address(matrix.buffer), number(dense),
                                       number(is_transposed ? width : height), number(leading),
                                       number(matrix.batch_stride), constant(is_transposed)});
    };
    add_matrix(call.right, call.depth, call.columns);
    add_matrix(call.left, call.rows, call.depth);
    add_matrix({call.result, call.columns, 1, call.rows * call.columns}, call.rows, call.columns);
    program_.add(Kind::matmul, operands);
  }

  LibraryParts& library_;
  const Entry& entry_;
  const Plan& plan_;
  const std::vector<int>& kernels_;
  int first_index_status_;
  bool is_gpu_;
  ProgramWriter program_;
  std::uint32_t next_argument_ = Slot::first_argument;
  std::size_t next_step_ = 0;
  bool uses_weights_ = false;
  bool uses_state_ = false;
  bool has_noted_write_ = false;

  /// The address of each allocation; for a scalar input, its value.
  std::vector<std::optional<Operand>> inputs_;
  std::vector<std::optional<Operand>> results_;
  Operand plan_arena_;
  Operand status_word_ = value_in(Slot::spare_word);
  Operand own_status_bytes_;
  std::optional<Operand> workspace_;
  std::int64_t arena_end_ = 0;

  std::vector<Operand> written_regions_;
  /// Outputs that are an input or another output.
  std::vector<std::vector<Operand>> final_copies_;
};

}  // namespace

bool checks_indices(const Plan& plan) {
  return std::any_of(plan.steps.begin(), plan.steps.end(), [](const Step& step) {
    const auto* launch = std::get_if<KernelLaunch>(&step);
    return launch != nullptr && writes_status(*launch);
  });
}

int index_statuses(LibraryParts& library, const Entry& entry) {
  const std::vector<ir::Suspect> suspects = all_suspects(entry.graph);
  const int first = library.statuses.reserve(Failure::bad_index,
                                             suspects.empty() ? 1 : suspects.back().number + 2);
  for (const ir::Suspect& suspect : suspects) {
    library.statuses.name(first + (static_cast<int>(suspect.number) + 1) * detail_factor,
                          suspect.message());
  }
  return first;
}

std::string entry_program(LibraryParts& library, const Entry& entry, const Plan& plan,
                          const std::vector<int>& kernels, int first_index_status) {
  return EntryWriter(library, entry, plan, kernels, first_index_status).write();
}

}  // namespace sinter::targets::aot
