#include <algorithm>
#include <optional>
#include <utility>

#include "graph/support/log.h"
#include "targets/aot/programs.h"
#include "targets/program/bad_index.h"
#include "targets/program/step_writer.h"
#include "targets/runtime/steps.h"

namespace sinter::targets::aot {
namespace {

using Allocation = Buffer::Allocation;

bool checks_indices(const Plan& plan) {
  return std::ranges::any_of(plan.steps, [](const Step& step) {
    const auto* launch = std::get_if<KernelLaunch>(&step);
    return launch != nullptr && writes_status(*launch);
  });
}

class EntryWriter final : StepWriter {
 public:
  EntryWriter(LibraryParts& library, const Entry& entry, const Plan& plan,
              const std::vector<int>& kernels, int first_index_status)
      : StepWriter(plan, {.runs_behind = library.platform.is_gpu()},
                   slot::first_argument + entry.parameters()),
        library_(library),
        entry_(entry),
        kernels_(kernels),
        is_gpu_(library.platform.is_gpu()),
        checks_indices_(checks_indices(plan)),
        next_argument_(slot::first_argument + entry.symbols.size()),
        inputs_(entry.graph.inputs.size()),
        results_(plan.results.size()) {
    first_index_status_ = first_index_status;
  }

  EntryProgram write() {
    take_sizes(program_, library_, entry_);
    add_requirements();
    take_context();
    take_tensors();
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (!results_[i]) results_[i] = reserve(plan_.results[i]);
    }
    // An empty buffer at the very end may still have its first element read.
    reserve(1);
    require_apart();
    if (checks_indices_) open_status();
    add_all_steps();
    hand_over_outputs();
    if (is_gpu_ && checks_indices_) program_.when(watched_status_, [&] { stop_at_bad_index(); });
    library_.arena_bytes = std::max(library_.arena_bytes, most(arena_end_));
    return {{program_.finish(/*stops_after_prologue=*/false), entry_.parameters()}, arena_end_};
  }

 private:
  struct GivenOutput {
    int number = 0;
    Operand pointer;
    /// Otherwise it is an input or another output, or needs more room on its way.
    bool is_written_in_place = false;
    std::optional<Operand> extents;
  };

  std::int64_t most(const Dim& bytes) const {
    constexpr std::int64_t beyond_any_machine = std::int64_t{1} << 56;
    const bool is_narrow = library_.platform.host() == Architecture::wasm32;
    const std::int64_t bound = bytes.upper_bound();
    if (bound > (is_narrow ? INT32_MAX : beyond_any_machine)) {
      fail("{} may need more memory than {} has; lower the bounds of its dimensions", entry_.name,
           is_narrow ? "wasm32" : "any machine");
    }
    return bound;
  }

  Operand reserve(const Dim& bytes) {
    most(bytes);
    const Operand start = program_.sum(value_in(runtime::arena), number(arena_end_));
    arena_end_ = arena_end_ + ir::round_up(bytes, library_.arena_alignment());
    return start;
  }

  void take_context() {
    require_arena(program_, library_);
    if (checks_indices_) reserve(sizeof(Status));
    const auto is_product = [](const Step& step) {
      return std::holds_alternative<MatmulCall>(step);
    };
    if (std::ranges::any_of(plan_.steps, is_product)) {
      library_.has_matmul = true;
      workspace_ = reserve(runtime::matmul_workspace_bytes);
    }
    plan_arena_ = reserve(arena_bytes());
    bool uses_weights = false;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const std::optional<Place>& place = entry_.places[i];
      if (!place) continue;
      const bool is_state = place->block == Place::Block::state;
      (is_state ? uses_state_ : uses_weights) = true;
      const slot::LibrarySlot weights = is_gpu_ ? slot::device_weights : slot::weights;
      inputs_[i] = value_in(is_state ? slot::state : weights, place->offset);
    }
    if (uses_weights && !is_gpu_) require_weights(program_, library_);
    if (uses_state_) require_state(program_, library_);
  }

  /// The pointer of a tensor that has no elements may be anything, so it is replaced.
  Operand take_pointer(DType dtype, const Dim& size, const std::string& what,
                       std::vector<Operand>& regions) {
    most(size);
    const Operand pointer = value_in(next_argument_);
    const Operand bytes = number(size);
    if (size.lower_bound() <= 0)
      program_.add(Kind::choose, {bytes, pointer, value_in(runtime::arena)}, next_argument_);
    require_pointer(program_, library_, pointer, library_.alignment_of(dtype), what);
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
    for (const int input : entry_.inputs) {
      const ir::Input& declared = entry_.graph.inputs[input];
      const ir::TensorType& type = entry_.input_type(input);
      const std::string what = "the input " + declared.name;
      inputs_[input] = declared.kind == ir::InputKind::scalar
                           ? take_scalar(type.dtype, what)
                           : take_pointer(type.dtype, type.bytes(), what, read_regions_);
    }
    for (const Entry::Output& output : entry_.outputs) take_output(output);
  }

  void take_output(const Entry::Output& output) {
    const ir::TensorType& type = entry_.output_type(output.number);
    const std::string& name = entry_.graph.outputs[output.number].name;
    GivenOutput& given = outputs_.emplace_back(GivenOutput{
        output.number,
        take_pointer(type.dtype, output.room_bytes, "the output " + name, written_regions_)});
    const Buffer& held = plan_.outputs[output.number];
    given.is_written_in_place =
        held.allocation == Allocation::result && !results_[held.index] &&
        (!output.has_found_extents || plan_.results[held.index] == output.room_bytes);
    if (given.is_written_in_place) results_[held.index] = given.pointer;
    if (!output.has_found_extents) return;
    given.extents = value_in(next_argument_++);
    require_pointer(program_, library_, *given.extents, alignof(std::int64_t),
                    "the place for the extents of " + name);
    // On a GPU they are in another memory than the rest.
    if (!is_gpu_) {
      written_regions_.insert(written_regions_.end(),
                              {*given.extents, number(type.shape.size() * sizeof(std::int64_t))});
    }
  }

  void require_apart() {
    written_regions_.insert(written_regions_.end(), {value_in(runtime::arena), number(arena_end_)});
    if (uses_state_) {
      written_regions_.insert(written_regions_.end(),
                              {value_in(slot::state), constant(library_.stored.state_bytes)});
    }
    const int status = library_.statuses.code_for(
        Failure::overlap,
        "an output, the arena or the state overlaps another of the call's buffers");
    std::vector operands{constant(status), constant(std::ssize(written_regions_) / 2)};
    operands.insert(operands.end(), written_regions_.begin(), written_regions_.end());
    operands.insert(operands.end(), read_regions_.begin(), read_regions_.end());
    program_.add(Kind::require_apart, operands);
  }

  void open_status() {
    if (!is_gpu_) {
      watched_status_ = status_word_ = value_in(slot::spare_word);
      // A user's pipeline fails without a report.
      const Operand extent = report_member(offsetof(Status::Report, extent_plus_one));
      return program_.add(Kind::write, {extent, constant(0)});
    }
    // A caller that has its own word for bad indices is not kept waiting for the GPU.
    const Operand own = value_in(runtime::arena);
    const Operand callers = value_in(slot::index_error);
    status_word_ = program_.compute(Kind::choose, {callers, callers, own});
    watched_status_ = program_.compute(Kind::choose, {callers, constant(0), own});
    program_.when(watched_status_, [&] {
      program_.add(Kind::copy, {own, constant(0), constant(sizeof(Status::word))});
    });
  }

  void hand_over_outputs() {
    for (const GivenOutput& output : outputs_) {
      const ir::TensorType& type = entry_.output_type(output.number);
      if (!output.is_written_in_place) {
        program_.add(Kind::copy,
                     {output.pointer, address(plan_.outputs[output.number]), number(type.bytes())});
      }
      if (!output.extents) continue;
      for (std::int64_t place = 0; const Dim& extent : type.shape) {
        program_.add(Kind::write, {program_.sum(*output.extents, constant(place)), number(extent)});
        place += sizeof(std::int64_t);
      }
    }
  }

  Operand start_of(const Buffer& buffer, bool /*is_written*/) override {
    std::optional<Operand> start;
    switch (buffer.allocation) {
      case Allocation::input: start = inputs_[buffer.index]; break;
      case Allocation::result: start = results_[buffer.index]; break;
      case Allocation::arena: start = plan_arena_; break;
      case Allocation::status:
        start = buffer.offset == 0 ? status_word_ : value_in(runtime::arena);
        break;
      case Allocation::block: break;
    }
    if (!start) fail_internal("a plan uses a buffer that has no place");
    return *start;
  }

  Operand scalar_input(int index) override { return inputs_[index].value(); }
  Operand matmul_workspace() override { return workspace_; }

  int status_for(const SizeCheck& check) override {
    const Dim& size = check.subject;
    const std::string cause = !check.expectation.empty() ? check.expectation
                              : size.upper_bound() == Dim::unbounded
                                  ? text("the size {} is less than {}", size, size.lower_bound())
                                  : text("the size {} is not from {} to {}", size,
                                         size.lower_bound(), size.upper_bound());
    return library_.statuses.code_for(Failure::bad_size,
                                      blame_for(entry_.graph, check.node) + cause);
  }

  int kernel_of(const KernelLaunch& launch) override {
    const int kernel = kernels_[launch.kernel];
    if (!is_gpu_) return kernel;
    std::int64_t& shared = library_.kernels[kernel].shared_bytes;
    shared = std::max(shared, most(entry_.limits.greatest(launch.scratch_bytes).value()));
    if (library_.platform.is_cuda() && launch.tasks.upper_bound() > INT32_MAX) {
      program_.require_within(
          library_.statuses.code_for(Failure::bad_size, "a kernel needs too many blocks for CUDA"),
          number(launch.tasks), INT64_MIN, INT32_MAX);
    }
    return kernel;
  }

  std::vector<Operand> operands_of_call(const Step& step) override {
    if (const auto* collective = std::get_if<Collective>(&step)) {
      fail("cannot compile {} ahead of time: a library runs alone. Trace the graph without mpirun",
           collective->op);
    }
    if (const auto* print = std::get_if<Print>(&step)) {
      fail(
          "cannot compile debug_print(\"{}\") ahead of time: a library has no log. Remove the "
          "call, or return the value",
          on_one_line(print->label));
    }
    fail_internal("a library's plan has a step that only a process can do");
  }

  LibraryParts& library_;
  const Entry& entry_;
  const std::vector<int>& kernels_;
  bool is_gpu_;
  bool checks_indices_;
  std::uint32_t next_argument_;
  bool uses_state_ = false;

  /// The address of each allocation; for a scalar input, its value.
  std::vector<std::optional<Operand>> inputs_;
  std::vector<std::optional<Operand>> results_;
  Operand plan_arena_;
  Operand status_word_;
  Operand workspace_;
  Dim arena_end_;

  std::vector<GivenOutput> outputs_;
  std::vector<Operand> written_regions_;
  std::vector<Operand> read_regions_;
};

}  // namespace

int index_statuses(LibraryParts& library, const Entry& entry) {
  const std::vector<ir::Suspect> suspects = all_suspects(entry.graph);
  const int first = library.statuses.reserve(Failure::bad_index,
                                             suspects.empty() ? 1 : suspects.back().number + 2);
  for (const ir::Suspect& suspect : suspects) {
    library.statuses.name(first + static_cast<int>((suspect.number + 1) * runtime::detail_factor),
                          suspect.message());
  }
  return first;
}

EntryProgram entry_program(LibraryParts& library, const Entry& entry, const Plan& plan,
                           const std::vector<int>& kernels, int first_index_status) {
  return EntryWriter(library, entry, plan, kernels, first_index_status).write();
}

}  // namespace sinter::targets::aot
