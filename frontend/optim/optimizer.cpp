#include <sinter/distributed.h>
#include <sinter/ops.h>
#include <sinter/optim/optimizer.h>
#include <sinter/scope.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "frontend/core/captures.h"
#include "frontend/core/context.h"
#include "frontend/core/lazy_node.h"
#include "frontend/distributed/shards.h"
#include "frontend/nn/modules.h"
#include "frontend/optim/clipping.h"
#include "frontend/optim/settings.h"
#include "graph/types/dtype.h"

namespace sinter::optim {

using frontend::check_above;
using frontend::check_at_least;
using frontend::Member;
using frontend::MemberKind;

struct Optimizer::Settings {
  const Rule& rule_for(const Member& member) const {
    for (const Group& group : options.groups) {
      if (frontend::is_chosen(group.chosen, member)) return group.rule;
    }
    return rule;
  }

  Rule rule;
  OptimizerOptions options;
  std::uint32_t identity = frontend::unique_id();
};

/// One parameter's share of an update.
struct Optimizer::Work {
  Entry* entry;
  Tensor* parameter;
  Tensor gradient;

  void visit_state(StateVisitor& visit) { visit(gradient); }
};

namespace {

void check_options(const OptimizerOptions& options) {
  check_at_least("Optimizer", "an accumulate", options.accumulate, 1);
  if (options.clip_norm) check_above("Optimizer", "a clip_norm", *options.clip_norm, 0);
  if (options.clip_value) check_above("Optimizer", "a clip_value", *options.clip_value, 0);
  if (!options.loss_scaling) return;
  check_above("LossScaling", "an initial scale", options.loss_scaling->initial, 0);
  check_at_least("LossScaling", "a growth", options.loss_scaling->growth, 1);
  check_above("LossScaling", "a backoff", options.loss_scaling->backoff, 0);
  frontend::check_fraction("LossScaling", "a backoff", options.loss_scaling->backoff);
  check_at_least("LossScaling", "a growth interval", options.loss_scaling->growth_interval, 1);
}

/// An empty `condition` always holds.
Tensor if_so(const Tensor& condition, const Tensor& value, const Tensor& otherwise) {
  return condition.is_defined() ? where(condition, value, otherwise) : value;
}

}  // namespace

Optimizer::Optimizer(TreeView model, const Rule& rule, OptimizerOptions options) {
  check_options(options);
  const std::vector<Member> members = frontend::members_of(model);
  if (members.empty()) fail("Optimizer: expected a model with parameters, got one without");
  for (const Group& group : options.groups) {
    frontend::check_patterns("Optimizer", group.chosen, members);
  }
  options.sharded = options.sharded && distributed::world_size() > 1;
  const Device device = members[0].handle->device();
  steps_ = zeros({}, {i64, device});
  rate_factor_ = ones({}, device);
  if (options.accumulate > 1) calls_ = zeros_like(steps_);
  if (options.loss_scaling) {
    loss_scale_ = full({}, options.loss_scaling->initial, device);
    good_steps_ = zeros_like(steps_);
  }
  settings_ = std::make_shared<const Settings>(Settings{rule, std::move(options)});
  prepare(model);
}

void Optimizer::prepare(TreeView model) {
  std::unordered_set<std::string> known;
  for (const Entry& entry : entries_) known.insert(entry.name);
  std::unordered_set<std::string> seen;
  const bool is_new = entries_.empty();
  for (const Member& member : frontend::members_of(model)) {
    if (!seen.insert(member.name).second) {
      fail("Optimizer: two tensors of the model are both named {}", member.name);
    }
    if (member.kind != MemberKind::trainable || known.contains(member.name)) continue;
    if (frontend::node_of(steps_).trace != 0) {
      fail(
          "Optimizer: {} was frozen or absent when the optimizer was made; call prepare(model) "
          "before the compiled step",
          member.name);
    }
    const Tensor& parameter = *member.handle;
    if (!is_floating(parameter.dtype())) {
      fail("Optimizer: expected {} to be floating, got {}; show it with visit.buffer", member.name,
           parameter.dtype());
    }
    const DType wide = ir::compute_dtype(parameter.dtype());
    Entry entry{member.name,
                &settings_->rule_for(member),
                parameter.shape(),
                is_new ? 0 : steps_.item<std::int64_t>(),
                {},
                {},
                {},
                {},
                is_sharded()};
    const Tensor own = is_sharded() ? frontend::own_part(parameter) : parameter;
    try {
      if (is_sharded() && !entry.rule->is_elementwise)
        fail(
            "Optimizer: a rule that is not elementwise needs whole tensors, and cannot be sharded");
      for (const Slot& slot : entry.rule->slots(entry.shape)) {
        entry.slot_names.push_back(slot.name);
        entry.slots.push_back(full_like(own, slot.initial, wide));
      }
    } catch (const Error& error) {
      fail("{} (for {})", error.what(), member.name);
    }
    if (wide != parameter.dtype()) entry.master = astype(own, wide);
    if (calls_.is_defined()) entry.accumulated = zeros_like(own, wide);
    entries_.push_back(std::move(entry));
  }
}

std::vector<Optimizer::Work> Optimizer::match(TreeView model, TreeView gradients) {
  prepare(model);
  std::unordered_map<std::string_view, Entry*> entries;
  for (Entry& entry : entries_) entries.emplace(entry.name, &entry);
  std::unordered_map<std::string, Member> parameters;
  for (const Member& member : frontend::members_of(model)) parameters.emplace(member.name, member);

  std::vector<Work> work;
  for (const Member& gradient : frontend::members_of(gradients)) {
    const auto found = parameters.find(gradient.name);
    if (found == parameters.end()) {
      fail("Optimizer: there is a gradient for {}, which the model lacks", gradient.name);
    }
    if (found->second.kind != MemberKind::trainable) continue;
    Tensor& parameter = *found->second.handle;
    Entry& entry = *entries.at(gradient.name);
    if (parameter.shape() != entry.shape || gradient.handle->shape() != entry.shape) {
      fail("Optimizer: expected {} and its gradient to be {}, got {} and {}", entry.name,
           entry.shape, parameter.shape(), gradient.handle->shape());
    }
    const DType wide = ir::compute_dtype(parameter.dtype());
    if (parameter.device() != steps_.device() ||
        entry.master.is_defined() != (wide != parameter.dtype()) ||
        (!entry.slots.empty() && entry.slots[0].dtype() != wide)) {
      fail("Optimizer: the dtype or device of {} has changed; make the optimizer after model.to()",
           entry.name);
    }
    work.push_back({&entry, &parameter, astype(*gradient.handle, wide)});
  }
  if (work.empty()) fail("Optimizer: expected a gradient for a trainable parameter, got none");
  if (!is_sharded()) return work;
  std::vector<Tensor> means;
  means.reserve(work.size());
  for (const Work& each : work) means.push_back(each.gradient);
  means = frontend::own_parts_of_means(means);
  for (std::size_t i = 0; i < work.size(); ++i) work[i].gradient = means[i];
  return work;
}

bool Optimizer::is_sharded() const {
  return settings_->options.sharded;
}

/// Whether the next call is the last of its run.
bool Optimizer::read_whether_due() const {
  return calls_.item<std::int64_t>() + 1 >= settings_->options.accumulate;
}

/// Nothing where one graph must serve every call: under `trace`, in a loop, or after another
/// update.
std::optional<bool> Optimizer::known_to_be_due() const {
  using frontend::context;
  if (context.trace == nullptr) return read_whether_due();
  const frontend::LazyNode& calls = frontend::node_of(calls_);
  const bool is_compiled =
      context.captures != nullptr && context.captures->epoch() == context.epoch;
  if (is_compiled && calls.op == ir::Op::input && calls.trace == context.epoch) return was_due_;
  return std::nullopt;
}

/// Adds the gradients up, and starts anew where `is_due` holds.
void Optimizer::accumulate(std::vector<Work>& work, const Tensor& is_due) {
  calls_ = where(is_due, 0, calls_ + 1);
  for (Work& each : work) {
    each.gradient = each.entry->accumulated + each.gradient / settings_->options.accumulate;
    each.entry->accumulated = where(is_due, 0, each.gradient);
  }
}

/// Gives whether the update is made.
Tensor Optimizer::adjust_scale(const std::vector<Work>& work, const Tensor& is_due) {
  const LossScaling& scaling = *settings_->options.loss_scaling;
  Tensor is_finite = Operand(true);
  for (const Work& each : work) is_finite = is_finite && all(isfinite(each.gradient));
  if (is_sharded()) is_finite = distributed::all_reduce(astype(!is_finite, i32)) == 0;
  const Tensor streak = where(is_finite, good_steps_ + 1, 0);
  const Tensor is_long = streak >= scaling.growth_interval;
  const Tensor next = where(is_finite, where(is_long, loss_scale_ * scaling.growth, loss_scale_),
                            loss_scale_ * scaling.backoff);
  // A scale that reached 0 or infinity could never come back.
  const Tensor usable = where(isfinite(next) && isfinite(1 / next), next, loss_scale_);
  loss_scale_ = if_so(is_due, usable, loss_scale_);
  good_steps_ = if_so(is_due, where(is_long, 0, streak), good_steps_);
  return is_due.is_defined() ? is_due && is_finite : is_finite;
}

Tensor Optimizer::rate_of(const Rule& rule, DType dtype) const {
  return rule.learning_rate(astype(steps_, dtype)) * rate_factor_;
}

Tensor Optimizer::apply(const Work& work, const Tensor& is_taken) {
  Entry& entry = *work.entry;
  const Tensor parameter = is_sharded() ? frontend::own_part(*work.parameter) : *work.parameter;
  const DType wide = work.gradient.dtype();
  Tensor before = astype(parameter, wide);
  if (entry.master.is_defined()) {
    // The parameter may have been loaded or assigned to since the last update.
    before = where(astype(entry.master, parameter.dtype()) == parameter, entry.master, before);
  }
  Update update{before, work.gradient, entry.slots, rate_of(*entry.rule, wide),
                astype(steps_ + (1 - entry.first_step), wide)};
  entry.rule->apply(update);
  for (std::size_t i = 0; i < entry.slots.size(); ++i) {
    entry.slots[i] = if_so(is_taken, update.slots.at(i), entry.slots[i]);
  }
  const Tensor after = if_so(is_taken, update.parameter, before);
  if (entry.master.is_defined()) entry.master = after;
  return astype(after, parameter.dtype());
}

void Optimizer::update(TreeRef model, TreeView gradients) {
  const Scope scope("optimizer");
  const frontend::NamedTree own_names(*this);
  const frontend::NamedTree model_names(model);
  const OptimizerOptions& options = settings_->options;
  std::vector<Work> work = match(model, gradients);
  if (options.loss_scaling) {
    for (Work& each : work) each.gradient /= loss_scale_;
  }
  Tensor is_taken;
  if (options.accumulate > 1) {
    const std::optional<bool> is_due = known_to_be_due();
    // If that is not known, the update is computed, and may not be taken.
    if (!is_due) is_taken = calls_ + 1 >= options.accumulate;
    accumulate(work, is_due ? Operand(*is_due) : Operand(is_taken));
    if (is_due == false) return;
  }
  if (options.loss_scaling) is_taken = adjust_scale(work, is_taken);
  if (options.clip_value) clip_grad_value(work, *options.clip_value);
  if (options.clip_norm) frontend::clip_by_norm(work, *options.clip_norm, is_sharded());
  std::vector<Tensor> updated;
  std::vector<Shape> shapes;
  for (const Work& each : work) {
    updated.push_back(apply(each, is_taken));
    shapes.push_back(each.entry->shape);
  }
  if (is_sharded()) updated = frontend::wholes_of(updated, shapes);
  for (std::size_t i = 0; i < work.size(); ++i) *work[i].parameter = std::move(updated[i]);
  steps_ = if_so(is_taken, steps_ + 1, steps_);
}

Tensor Optimizer::scaled(const Tensor& loss) const {
  detail::refuse_idle_loss("Optimizer", loss);
  if (!loss_scale_.is_defined()) return loss;
  return astype(loss, ir::compute_dtype(loss.dtype())) * loss_scale_;
}

Tensor Optimizer::learning_rate() const {
  return rate_of(settings_->rule, f32);
}

void Optimizer::set_rate_factor(double factor) {
  check_at_least("set_rate_factor", "a factor", factor, 0);
  // From a buffer, so that no kernel is compiled for it in the middle of a run.
  rate_factor_ = tensor({static_cast<float>(factor)}, Shape{}, rate_factor_.device());
}

void Optimizer::Entry::visit_state(StateVisitor& visit) {
  visit.key("first_step", first_step);
  auto* of_shards = is_sharded ? dynamic_cast<frontend::ShardVisitor*>(&visit) : nullptr;
  const auto show = [&](std::string_view role, Tensor& tensor) {
    if (!tensor.is_defined()) return;
    visit(role, tensor);
    if (of_shards != nullptr) of_shards->on_shard(tensor, shape);
  };
  for (std::size_t i = 0; i < slots.size(); ++i) show(slot_names[i], slots[i]);
  show("master", master);
  show("accumulated", accumulated);
}

void Optimizer::visit_state(StateVisitor& visit) {
  visit.buffer("steps", steps_);
  visit.buffer("rate_factor", rate_factor_);
  visit.buffer("calls", calls_);
  visit.buffer("loss_scale", loss_scale_);
  visit.buffer("good_steps", good_steps_);
  if (visit.needs_keys() && calls_.is_defined()) {
    was_due_ = read_whether_due();
    visit.key(was_due_ ? 1 : 0);
  }
  // Assigning another optimizer to this one changes the rules.
  visit.key(settings_->identity);
  for (Entry& entry : entries_) visit.buffer(entry.name, entry);
}

}  // namespace sinter::optim
