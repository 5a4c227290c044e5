// The steps of a Fourier transform. For a symbolic length the plan has those of each algorithm, and
// the length decides which of them run.

#include "schedulers/rules/fourier.h"

#include "graph/support/fail.h"
#include "passes/complex/fourier.h"
#include "passes/memory/arena.h"
#include "targets/plan/factors.h"
#include "targets/plan/planner.h"

namespace sinter::targets {
namespace {

using schedulers::FourierPass;
using schedulers::FourierSizes;

class FourierPlanner {
 public:
  FourierPlanner(Planner& planner, const ir::TensorType& operand, const ir::Node& node)
      : planner_(planner),
        operand_(operand),
        node_(node),
        how_(node.get<ir::FourierParameters>()),
        rules_(planner.device, operand.dtype) {}

  Procedure plan() && {
    using Divisor = ir::FourierParameters::Divisor;
    const Shape lines =
        passes::lines_of(how_.takes_reals() ? node_.type.shape : operand_.shape, how_.axis);
    const Transforms whole{.source = Procedure::operand(0),
                           .destination = {Buffer::Allocation::result, 0, 0},
                           .lines = lines[0],
                           .length = how_.length,
                           .width = lines[2],
                           .is_inverse = how_.is_inverse,
                           .divisor = how_.divisor == Divisor::one ? 1 : how_.length,
                           .takes_root = how_.divisor == Divisor::root_of_length};
    how_.is_real ? add_real(whole) : add_complex(whole);
    release_from(0);
    const Buffer scratch = procedure_.reserve(scratch_bytes_ * planner_.device.workers);
    for (const std::size_t step : with_scratch_)
      std::get<KernelLaunch>(procedure_.steps[step]).scratch = scratch;
    return std::move(procedure_);
  }

 private:
  /// Of pairs that lie as [lines, length, width].
  struct Transforms {
    Buffer source;
    Buffer destination;
    Dim lines;
    Dim length;
    Dim width = 1;
    bool is_inverse = false;
    Dim divisor = 1;
    bool takes_root = false;
  };

  struct Pass {
    Dim length;
    Factors::Radices radices;
  };
  /// Ways to cut a length into passes, each with its condition. At most one holds.
  struct Splits {
    std::vector<std::pair<Dim, std::vector<Pass>>> choices;
    Dim has_one = 0;
  };

  ir::TensorType type_of(const Transforms& job, const Dim& length) const {
    return {operand_.dtype, {job.lines, length, job.width, 2}};
  }
  Dim bytes_of(const Transforms& job) const { return type_of(job, job.length).bytes(); }

  /// The steps that `add` adds run only if `condition` is 1.
  void when(const Dim& condition, const std::function<void()>& add) {
    if (condition == 0) return;
    if (condition == 1) return add();
    const std::size_t held = blocks_.size();
    const std::size_t head = procedure_.steps.size();
    procedure_.steps.emplace_back(Repeat{});
    add();
    release_from(held);
    procedure_.steps[head] = Repeat{planner_.counter_below(1), condition,
                                    static_cast<int>(procedure_.steps.size() - head - 1)};
  }

  /// It lasts to the end of the innermost `when`. A symbolic length then pays only for the
  /// algorithm that it takes, and keeps its factors out of the size of the arena.
  Buffer memory_for(const Dim& bytes) {
    if (how_.length.is_constant()) return procedure_.reserve(bytes);
    if (!planner_.sizes.allocates())
      return procedure_.reserve(planner_.sizes.room_for(bytes).value().upper_bound());
    procedure_.steps.emplace_back(
        Allocate{blocks_.emplace_back(planner_.sizes.new_block()), bytes});
    return blocks_.back();
  }
  void release_from(std::size_t kept) {
    for (; blocks_.size() > kept; blocks_.pop_back())
      procedure_.steps.emplace_back(Release{blocks_.back().index});
  }

  void add_real(const Transforms& whole) {
    Transforms half = whole;
    half.length = whole.length / 2;
    const Dim is_even = is_at_most(whole.length, 2 * half.length);
    when(is_even, [&] {
      const Factors factors(half.length);
      const FourierPass with_bins{.reads_rows = true,
                                  .writes_rows = true,
                                  .reads_bins = how_.is_inverse,
                                  .writes_bins = !how_.is_inverse};
      const Dim is_short =
          min(factors.are_all(), is_at_most(half.length, rules_.longest_row(half.lines)));
      when(is_short, [&] {
        launch(with_bins, half, {half.lines, half.length},
               factors.radices(rules_.twos_of_a_stage()));
      });
      when(1 - is_short, [&] { add_long_real(half, with_bins); });
    });
    const Dim before = procedure_.workspace_bytes;
    when(1 - is_even, [&] {
      add_body(planner_, procedure_, *passes::real_through_complex(how_, operand_), node_,
               {whole.source}, {whole.destination});
    });
    procedure_.workspace_bytes = before + (1 - is_even) * (procedure_.workspace_bytes - before);
  }

  void add_long_real(const Transforms& half, FourierPass conversion) {
    Transforms first = half;
    Transforms second = half;
    second.source = first.destination = memory_for(bytes_of(half));
    first.divisor = 1;
    conversion.only_converts = true;
    if (!how_.is_inverse) add_complex(first);
    launch(conversion, how_.is_inverse ? first : second, {half.lines, half.length}, {});
    if (how_.is_inverse) add_complex(second);
  }

  void add_complex(const Transforms& job) {
    const Factors factors(job.length);
    const Dim are_all = factors.are_all();
    const Splits splits = are_all == 0 ? Splits() : splits_of(job, factors, are_all);
    add_passes(job, splits);
    when(1 - splits.has_one, [&] { add_by_chirp(job); });
  }

  /// The fewest passes that are short enough.
  Splits splits_of(const Transforms& job, const Factors& factors, const Dim& is_possible) const {
    constexpr int most_passes = 4;
    Splits splits;
    for (int count = 1; count <= most_passes && splits.has_one != 1; ++count) {
      const Dim longest =
          count == 1 && job.width == 1 ? rules_.longest_row(job.lines) : rules_.longest_column();
      std::vector<Pass> passes;
      Dim fits = 1;
      for (int number = 0; number < count; ++number) {
        const Factors own = factors.share(number, count);
        passes.push_back(
            {count == 1 ? job.length : own.product(), own.radices(rules_.twos_of_a_stage())});
        fits = min(fits, is_at_most(passes.back().length, longest));
      }
      splits.choices.emplace_back(min(min(fits, 1 - splits.has_one), is_possible),
                                  std::move(passes));
      splits.has_one = max(splits.has_one, fits);
    }
    splits.has_one = min(splits.has_one, is_possible);
    return splits;
  }

  void add_passes(const Transforms& job, const Splits& splits) {
    for (const auto& choice : splits.choices)
      when(choice.first, [&] { add_passes(job, choice.second); });
  }

  /// The last works in place. Those before it go back and forth, and end in the destination.
  void add_passes(const Transforms& job, const std::vector<Pass>& passes) {
    const Buffer spare = passes.size() > 2 ? memory_for(bytes_of(job)) : Buffer();
    Transforms step = job;
    Dim done = 1;
    for (std::size_t later = passes.size(); const auto& [length, radices] : passes) {
      const bool is_last = --later == 0;
      const FourierSizes sizes{job.lines, length, is_last ? 1 : job.length / (done * length),
                               job.width * done};
      step.destination = is_last || later % 2 == 1 ? job.destination : spare;
      step.divisor = is_last ? job.divisor : 1;
      launch({.reads_rows = sizes.width == 1 && is_last,
              .writes_rows = sizes.width == 1,
              .turns = !is_last},
             step, sizes, radices);
      step.source = step.destination;
      done = done * length;
    }
  }

  void add_by_chirp(const Transforms& job) {
    const Factors factors = Factors::of_a_length_from(2 * job.length - 1);
    const Dim padded = factors.product();
    const auto in_own_memory = [&](Transforms inner) {
      inner.length = padded;
      inner.is_inverse = false;
      inner.source = memory_for(bytes_of(inner));
      inner.destination = memory_for(bytes_of(inner));
      return inner;
    };
    Transforms signal = in_own_memory(job);
    const Transforms response = in_own_memory({.lines = 1, .divisor = padded});
    const Buffer chirp = memory_for(ir::TensorType{operand_.dtype, {job.length, 2}}.bytes());
    const passes::ChirpSteps steps(type_of(job, job.length), padded, job.is_inverse);
    const Splits splits = splits_of(signal, factors, 1);
    if (splits.has_one == 0) fail("fft: a length of {} is too much for the device", job.length);

    add_body(planner_, procedure_, *steps.before, node_, {job.source},
             {signal.source, response.source, chirp});
    add_passes(signal, splits);
    add_passes(response, splits_of(response, factors, 1));
    add_body(planner_, procedure_, *steps.between, node_,
             {signal.destination, response.destination}, {signal.source});
    signal.is_inverse = true;
    signal.divisor = 1;
    add_passes(signal, splits);
    add_body(planner_, procedure_, *steps.after, node_, {signal.destination, chirp},
             {job.destination});
  }

  void launch(FourierPass pass, const Transforms& job, const FourierSizes& sizes,
              const Factors::Radices& radices) {
    std::vector<ScalarArgument> scalars{sizes.lines,
                                        sizes.length,
                                        sizes.rest,
                                        sizes.width,
                                        Dim(job.is_inverse ? -1 : 1),
                                        job.divisor,
                                        Dim(job.takes_root ? 1 : 0),
                                        rules_.together(pass, sizes)};
    for (const auto& [radix, count] : radices) {
      pass.radices.push_back(radix);
      scalars.emplace_back(count);
    }
    passes::Kernel kernel{.buffers = {operand_.dtype, operand_.dtype}};
    kernel.scalars.resize(scalars.size(), i64);
    KernelLaunch launch = planner_.launch_of(std::move(kernel), rules_.schedule(pass, sizes));
    launch.scalars = std::move(scalars);
    const auto reach = [&](bool has_bins) {
      return type_of(job, job.length + (has_bins ? 1 : 0)).bytes();
    };
    launch.buffers = {
        {.buffer = job.source, .is_read = true, .bytes = reach(pass.reads_bins)},
        {.buffer = job.destination, .is_written = true, .bytes = reach(pass.writes_bins)}};
    if (!planner_.device.is_gpu()) {
      launch.scratch_bytes = ir::round_up(launch.scratch_bytes, passes::arena_alignment);
      scratch_bytes_ = max(scratch_bytes_, launch.scratch_bytes);
      with_scratch_.push_back(procedure_.steps.size());
    }
    procedure_.steps.emplace_back(std::move(launch));
  }

  Planner& planner_;
  const ir::TensorType& operand_;
  const ir::Node& node_;
  const ir::FourierParameters& how_;
  schedulers::FourierRules rules_;
  Procedure procedure_;
  std::vector<Buffer> blocks_;
  /// The launches that share one scratch, and its bytes for each worker.
  std::vector<std::size_t> with_scratch_;
  Dim scratch_bytes_;
};

}  // namespace

Procedure plan_fourier(Planner& planner, const ir::TensorType& operand, const ir::Node& node) {
  return FourierPlanner(planner, operand, node).plan();
}

}  // namespace sinter::targets
