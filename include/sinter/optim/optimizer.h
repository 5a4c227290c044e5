#pragma once

#include <sinter/derivatives.h>
#include <sinter/export.h>
#include <sinter/nn/selector.h>
#include <sinter/optim/rules.h>
#include <sinter/state.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace sinter::optim {

/// Scales all gradients down together, so that their joint 2-norm is at most `limit`. Gives the
/// norm that they had.
SINTER_API Tensor clip_grad_norm(TreeRef gradients, double limit);
/// Brings each element to within `limit` of 0.
SINTER_API void clip_grad_value(TreeRef gradients, double limit);

/// Parameters that follow a rule of their own.
struct Group {
  nn::Selector chosen;
  Rule rule;
};

/// Keeps small f16 gradients from vanishing. An update whose gradients are not finite is skipped,
/// and lowers the scale; `growth_interval` good ones in a row raise it.
struct LossScaling {
  double initial = 65536;
  double growth = 2;
  double backoff = 0.5;
  std::int64_t growth_interval = 2000;
};

struct OptimizerOptions {
  /// A parameter follows the first group that chooses it, or else the optimizer's own rule.
  std::vector<Group> groups = {};
  /// Applied to the gradients of each update, after accumulation and unscaling: values first.
  std::optional<double> clip_norm = std::nullopt;
  std::optional<double> clip_value = std::nullopt;
  /// Each update is made from the mean gradient of this many calls. A compiled step has a second
  /// plan for the calls that only add their gradients up.
  std::int64_t accumulate = 1;
  std::optional<LossScaling> loss_scaling = std::nullopt;
  /// Each rank of a job keeps and updates only its part of what the rules remember. `update` then
  /// averages the ranks' gradients itself, and gives every rank all of the new parameters.
  bool sharded = false;
};

/// Updates the parameters of a module, or the tensors of any other tree. All that it remembers is
/// state, so a whole step compiles to one plan:
///
///     optim::Optimizer optimizer(model, optim::AdamW{.learning_rate = 3e-4}, {.clip_norm = 1});
///     auto step = sn::compile(
///         [&](sn::Tensor x, sn::Tensor y) { return optimizer.step(loss, model, x, y); },
///         sn::State{model, optimizer});
///
/// For a parameter of f16 or bf16 it keeps an f32 master copy, so small updates add up.
class SINTER_API Optimizer {
 public:
  /// Makes room for what is trainable now, on its device. It keeps no reference to `model`.
  Optimizer(TreeView model, const Rule& rule, OptimizerOptions options = {});

  /// Makes room for parameters that were unfrozen or added since. `update` does so itself, except
  /// under `compile`.
  void prepare(TreeView model);

  /// `gradients` has the form of `model`, as `grad` gives it. A parameter that is frozen, or whose
  /// gradient is an empty handle, stays as it is.
  void update(TreeRef model, TreeView gradients);

  /// What to differentiate for `update`: `loss`, times the scale if there is loss scaling.
  Tensor scaled(const Tensor& loss) const;

  /// Differentiates `loss(model, arguments...)`, updates `model`, and gives what `loss` returned:
  /// one element, or a tuple that starts with it.
  template <class Loss, Tree Model, class... Arguments>
  auto step(Loss&& loss, Model& model, const Arguments&... arguments) {
    auto [values, gradients] = value_and_grad([&](Model& traced) {
      auto value = loss(traced, arguments...);
      if constexpr (detail::TupleLike<decltype(value)>) {
        return std::pair(scaled(std::get<0>(value)), value);
      } else {
        return std::pair(scaled(value), value);
      }
    })(model);
    update(model, gradients);
    return std::move(values.second);
  }

  /// These are tensors of rank 0. The updates so far, without those that were skipped.
  const Tensor& steps() const { return steps_; }
  /// The rate that the optimizer's own rule has for the next update.
  Tensor learning_rate() const;
  /// An empty handle without loss scaling.
  const Tensor& loss_scale() const { return loss_scale_; }

  /// Whether the option is set, and there are several ranks.
  bool is_sharded() const;

  /// Multiplies the rates of all rules from now on, for example when progress stalls. It starts as
  /// 1, and compiled steps follow it.
  void set_rate_factor(double factor);

  void visit_state(StateVisitor& visit);

 private:
  struct Settings;
  struct Entry {
    std::string name;
    const Rule* rule;
    Shape shape;
    /// `steps_` when it was taken in.
    std::int64_t first_step;
    std::vector<std::string> slot_names;
    std::vector<Tensor> slots;
    /// Empty handles where they are not needed.
    Tensor master;
    Tensor accumulated;
    bool is_sharded = false;

    void visit_state(StateVisitor& visit);
  };
  struct Work;

  std::vector<Work> match(TreeView model, TreeView gradients);
  bool read_whether_due() const;
  std::optional<bool> known_to_be_due() const;
  void accumulate(std::vector<Work>& work, const Tensor& is_due);
  Tensor adjust_scale(const std::vector<Work>& work, const Tensor& is_due);
  /// Gives the new parameter, or this rank's part of it.
  Tensor apply(const Work& work, const Tensor& is_taken);
  Tensor rate_of(const Rule& rule, DType dtype) const;

  std::shared_ptr<const Settings> settings_;
  std::vector<Entry> entries_;
  Tensor steps_;
  Tensor rate_factor_;
  Tensor calls_;
  Tensor loss_scale_;
  Tensor good_steps_;
  /// What a compiled function found when it chose the trace for this call.
  bool was_due_ = false;
};

}  // namespace sinter::optim
