#include <sinter/compile.h>
#include <sinter/custom_derivatives.h>
#include <sinter/nn.h>
#include <sinter/ops.h>
#include <sinter/optim.h>
#include <sinter/safetensors.h>
#include <sinter/trace.h>
#include <sinter/vmap.h>

#include <set>
#include <sstream>

#include "frontend/core/graph_access.h"
#include "tests/support/compare.h"
#include "tests/support/modules.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

using namespace nn;
using Names = std::vector<std::string>;

struct Net : Module<Net> {
  Linear input{3, 4};
  BatchNorm norm{4};
  Sequential head{relu, Dropout(0), Linear(4, 2)};

  void visit_state(StateVisitor& visit) {
    visit("input", input);
    visit("norm", norm);
    visit("head", head);
  }
  Tensor forward(const Tensor& x) const { return head(norm(input(x) * 2)); }
};

Tensor loss(const Net& net, const Tensor& x) {
  return mean(square(net(x) - 1));
}

class Modules : public ReferenceTest {
 protected:
  Net net_;
  const Tensor x_ = random::normal({5, 3});
};

TEST_F(Modules, GradientsLeaveOutBuffersAndWhatIsFrozen) {
  const Net whole = grad(loss)(net_, x_);
  net_.freeze().unfreeze({"head", "*.bias"}).head.freeze("2.bias");
  const Net part = grad(loss)(net_, x_);
  EXPECT_EQ(names_in(part.state_dict()), (Names{"head.2.weight", "input.bias", "norm.bias"}));
  EXPECT_EQ(names_in(net_.trainable_parameters()), names_in(part.state_dict()));
  EXPECT_TRUE(is_equal(part.norm.bias, whole.norm.bias));
  EXPECT_EQ(net_.norm.num_batches_tracked.item<int>(), 2);

  const Tensor along = jvp([&](const Net& net) { return loss(net, x_); }, net_, part).second;
  Net copy = part;
  EXPECT_TRUE(is_close(along, square(optim::clip_grad_norm(copy, 1)), {1e-5, 0}));
  EXPECT_TRUE(fails_with([&] { net_.freeze("haed"); }, {"freeze", "'haed'", "head.2.weight"}));
  EXPECT_TRUE(fails_with([&] { grad(loss)(net_.freeze(), x_); }, {"not frozen"}));
}

TEST_F(Modules, CompiledStepsFollowModesAndFreezingAsLazyOnesDo) {
  net_.freeze("input");
  Net lazy = net_;
  optim::Optimizer optimizer(net_, optim::Adam{0.1});
  optim::Optimizer lazy_optimizer = optimizer;
  int traces = 0;
  const auto step = compile(
      [&](const Tensor& x) {
        ++traces;
        return optimizer.step(loss, net_, x);
      },
      State{net_, optimizer});
  const auto both = [&](const std::function<void(Net&)>& change) {
    change(net_);
    change(lazy);
    for (int i = 0; i < 2; ++i) {
      EXPECT_TRUE(is_close(step(x_), lazy_optimizer.step(loss, lazy, x_)));
      eval(lazy, lazy_optimizer);
    }
    EXPECT_TRUE(are_alike(net_, lazy, {1e-5, 1e-6}));
  };
  const Tensor frozen = net_.input.weight;
  both([](Net& /*net*/) {});
  both([](Net& net) { net.eval(); });
  both([](Net& net) { net.freeze("head.2.weight"); });
  EXPECT_EQ(traces, 3);
  EXPECT_TRUE(is_equal(net_.input.weight, frozen));
  EXPECT_EQ(net_.norm.num_batches_tracked.item<int>(), 2);

  net_.unfreeze();
  EXPECT_TRUE(fails_with([&] { step(x_); }, {"input.weight", "prepare"}));
  optimizer.prepare(net_);
  // Adam's first move is as long as the rate, also for a parameter that joins late.
  step(x_);
  EXPECT_NEAR(max(abs(net_.input.weight - frozen)).item<double>(), 0.1, 1e-5);
}

TEST_F(Modules, NoUpdateOfRunningStatisticsIsLost) {
  EXPECT_TRUE(fails_with([&] { compile(loss)(net_, x_); }, {"norm.running_mean", "state"}));
  EXPECT_TRUE(fails_with([&] { compile(net_)(x_); }, {"captured"}));
  const auto each = vmap(grad(loss), {.in_axes = {unmapped, 0}});
  const Tensor lanes = stack({x_, -x_});
  EXPECT_TRUE(fails_with([&] { each(net_, lanes); }, {"norm.running_mean", "eval()"}));

  net_.eval();
  const Net expected = grad(loss)(net_, -x_);
  EXPECT_TRUE(is_close(each(net_, lanes).input.weight[1], expected.input.weight));
  EXPECT_TRUE(are_alike(compile(grad(loss))(net_, -x_), expected, {1e-6, 1e-6}));
  EXPECT_TRUE(are_alike(grad(checkpoint(loss))(net_, -x_), expected, {1e-6, 1e-6}));
  EXPECT_TRUE(is_close(compile(net_)(x_), net_(x_)));
}

TEST_F(Modules, TraceUnderTheirNamesAndTrainAgainFromTheGraph) {
  const Graph graph = trace(net_.eval(), {{"x", f32, {Dim("batch", 1), 3}}});
  std::set<std::string> scopes;
  for (const ir::Node& node : frontend::GraphAccess::get(graph).nodes)
    scopes.emplace(node.origin.scope);
  EXPECT_EQ(scopes, (std::set<std::string>{"", "head", "head/2", "input", "norm"}));

  GraphModule imported(graph);
  EXPECT_TRUE(are_alike(imported, net_));
  imported.freeze("*.running_*");
  optim::Optimizer(net_, optim::SGD{0.1}).step(loss, net_, x_);
  optim::Optimizer(imported, optim::SGD{0.1})
      .step([&](const GraphModule& model) { return mean(square(model(x_) - 1)); }, imported);
  EXPECT_TRUE(is_close(imported.graph()({x_})[0], net_(x_)));
}

struct Forgetful : Module<Forgetful> {
  Dropout dropout;
  Linear layer{3, 3};
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return is_training() ? layer(x) : dropout(x); }
};

TEST_F(Modules, RefuseMistakes) {
  EXPECT_TRUE(fails_with([&] { Forgetful()(x_); }, {"Forgetful", "Linear", "visit_state"}));
  EXPECT_TRUE(fails_with([&] { Forgetful().eval()(x_); }, {"Forgetful", "Dropout"}));
  EXPECT_TRUE(fails_with([&] { net_.head.at<Linear>(1); }, {"Linear", "position 1"}));
  EXPECT_TRUE(fails_with([&] { net_(x_[Slice{0, 1}]); }, {"BatchNorm", "more than one"}));
  EXPECT_TRUE(fails_with([] { Conv2d(3, 4, 3, {.groups = 2}); }, {"Conv2d", "2 groups", "3"}));
  EXPECT_TRUE(fails_with([] { MultiheadAttention(6, 4); }, {"4 heads", "6"}));
  EXPECT_TRUE(fails_with([&] { LSTM(3, 2)(x_); }, {"LSTM", "[batch, time, 3]"}));
  EXPECT_TRUE(fails_with([&] { optim::Optimizer(net_, optim::Muon{}); }, {"Muon", "input.bias"}));
  EXPECT_TRUE(fails_with([&] { optim::Optimizer(net_, optim::Adam{.beta2 = 1}); }, {"beta2"}));
  EXPECT_TRUE(fails_with([] { optim::Schedule(-1.0); }, {"rate", "-1"}));
}

TEST_F(Modules, PrintASummary) {
  std::ostringstream printed;
  printed << net_.freeze("input.bias");
  EXPECT_EQ(printed.str(),
            "Net: 34 parameters, 30 trainable\n"
            "  input  Linear      16  weight [4, 3], bias [4] frozen\n"
            "  norm   BatchNorm    8  weight [4], bias [4]\n"
            "  head   Sequential  10\n"
            "    1    Dropout\n"
            "    2    Linear      10  weight [2, 4], bias [2]");
  EXPECT_TRUE(Conv2d(16, 64, 3).summary().starts_with("Conv2d: 9,280 parameters"));
}

struct Tied : Module<Tied> {
  Embedding tokens{3, 2};
  void visit_state(StateVisitor& visit) {
    visit.tied("head.weight", tokens.weight);
    visit("tokens", tokens);
  }
};

TEST_F(Modules, LoadRenamedAndFilteredWeightsOrNameWhatIsWrong) {
  const TemporaryFolder folder;
  net_.save_weights(folder / "net.safetensors");
  Net other;
  other.to(f64).load_weights(folder / "net.safetensors");
  EXPECT_EQ(other.input.weight.dtype(), f64);
  EXPECT_TRUE(are_alike(other.to(f32), net_));

  const StateDict foreign{{"model.fc.weight", ones({3, 4})}, {"model.extra", ones({1})}};
  LoadOptions options{.rename = {{"model.", ""}, {"fc.", "input."}}, .skip = {"norm", "head"}};
  EXPECT_TRUE(
      fails_with([&] { other.load_state_dict(foreign, options); },
                 {"missing: input.bias\n", "unexpected: extra", "input.weight (f32[3, 4]"}));
  EXPECT_TRUE(are_alike(other, net_));
  options.convert = [](const std::string& /*name*/, const Tensor& x) { return transpose(x); };
  options.strict = false;
  const LoadReport report = other.load_state_dict(foreign, options);
  EXPECT_EQ(report.missing, Names{"input.bias"});
  EXPECT_EQ(report.unexpected, Names{"extra"});
  EXPECT_TRUE(is_equal(other.input.weight, ones({4, 3})));

  Tied tied;
  EXPECT_EQ(tied.parameter_count(), 6);
  tied.load_state_dict({{"head.weight", ones({3, 2})}});
  tied.save_weights(folder / "tied.safetensors");
  StateDict saved = load_safetensors(folder / "tied.safetensors").tensors;
  EXPECT_EQ(names_in(saved), (Names{"head.weight", "tokens.weight"}));
  EXPECT_TRUE(is_equal(saved.at("tokens.weight"), ones({3, 2})));
  saved.at("head.weight") *= 2;
  EXPECT_TRUE(fails_with([&] { tied.load_state_dict(saved); }, {"tied", "differ"}));
  EXPECT_TRUE(tied.freeze("head").trainable_parameters().empty());
}

TEST_F(Modules, InitializersAndDropoutHaveTheirDistributions) {
  const std::vector<std::pair<Tensor, double>> deviations{
      {init::normal(0, 0.5)({40, 20, 4}), 0.5},
      {init::uniform(-3, 3)({40, 20, 4}), std::sqrt(3)},
      {init::truncated_normal(0, 2, -2, 2)({40, 20, 4}), 1.079},
      {init::xavier_uniform(2)({40, 20, 4}), 2 * std::sqrt(2. / 240)},
      {init::xavier_normal()({40, 20, 4}), std::sqrt(2. / 240)},
      {init::kaiming_uniform(1)({40, 20, 4}), std::sqrt(1. / 80)},
      {init::kaiming_normal(0, init::Fan::out)({40, 20, 4}), std::sqrt(2. / 160)},
      {Conv1d(20, 40, 4).weight, std::sqrt(1. / 240)},
      {Dropout(0.2)(ones({3200})) - 1, 0.5}};
  for (const auto& [drawn, expected] : deviations) {
    EXPECT_NEAR(sqrt(mean(square(drawn))).item<double>() / expected, 1, 0.05) << expected;
  }
  const Tensor weight =
      net_.initialize("head.*.weight", init::orthogonal(2)).head.at<Linear>(2).weight;
  EXPECT_TRUE(is_close(matmul(weight, transpose(weight)), 4 * eye(2), {0, 1e-5}));
  const Tensor channels = Dropout(0.5, {.whole_channels = true})(ones({4, 8, 5}));
  EXPECT_TRUE(is_equal(max(channels, 2), min(channels, 2)));
  EXPECT_TRUE(holds(max(channels) - min(channels), {}, {2}));
}

TEST_F(Modules, AdaptersStartAsNothingTrainAloneAndMerge) {
  TransformerEncoderLayer layer(4, 2, {.feedforward = 6, .dropout = 0});
  const Tensor x = random::normal({2, 3, 4});
  const Tensor before = layer(x);
  add_lora(layer, {"self_attn.in_proj_weight", "linear2"}, {.rank = 2});
  EXPECT_TRUE(is_equal(layer(x), before));
  EXPECT_EQ(names_in(layer.trainable_parameters()),
            (Names{"linear2.lora_A.weight", "linear2.lora_B.weight", "self_attn.lora_A.weight",
                   "self_attn.lora_B.weight"}));
  optim::Optimizer(layer, optim::Adam{0.1})
      .step([&](auto& model) { return sum(model(x) * x); }, layer);
  const Tensor after = layer(x);
  EXPECT_FALSE(is_close(after, before, {0, 1e-2}));
  merge_lora(layer);
  EXPECT_EQ(layer.parameters().size(), 12);
  EXPECT_TRUE(is_close(layer(x), after, {1e-5, 1e-5}));
}

TEST_F(Modules, CachedDecodingGivesWhatOnePassDoes) {
  const TransformerOptions options{.feedforward = 6, .key_heads = 1, .rotary = RotaryOptions{}};
  Transformer model(4, 2, 2, 2, options);
  model.eval();
  const Tensor x = random::normal({2, 4, 4});
  const Tensor memory = random::normal({2, 3, 4});
  const Tensor whole =
      model.encoder(x, {.causal = true}) + model.decoder(x, memory, {.causal = true});
  TransformerCache first = model.encoder.make_cache(2, 4);
  TransformerCache second = model.decoder.make_cache(memory, 4);
  const auto step = compile(
      [&](const Tensor& next) { return model.encoder(next, first) + model.decoder(next, second); },
      State{first, second});
  for (int pass = 0; pass < 2; ++pass) {
    first.reset();
    second.reset();
    Tensors parts;
    for (const Tensor& part : split(x, {2, 3}, 1)) parts.push_back(step(part));
    EXPECT_TRUE(is_close(concatenate(parts, 1), whole, {1e-5, 1e-5}));
  }
  EXPECT_EQ(first.length().item<int>(), 4);
  EXPECT_TRUE(
      fails_with([&] { step(narrow(x, 1, 0, 1)).to_vector<float>(); }, {"KVCache is not full"}));
}

TEST_F(Modules, MixedPrecisionKeepsWideWeightsAndScalesTheLoss) {
  const Net exact = grad(loss)(net_, x_);
  EXPECT_EQ(net_.mixed_precision(f16)(x_).dtype(), f16);
  EXPECT_TRUE(are_alike(grad(loss)(net_, x_), exact, {2e-2, 2e-3}));

  // Without scaling, these gradients vanish in f16. At first the scale makes them overflow.
  const auto faint = [&](const Net& net) { return astype(loss(net, x_), f32) * 0x1p-28; };
  EXPECT_EQ(max(abs(grad(faint)(net_).norm.bias)).item<float>(), 0);
  optim::Optimizer optimizer(net_, optim::SGD{0x1p28},
                             {.loss_scaling = optim::LossScaling{0x1p48, 2, 0x1p-20, 2}});
  optimizer.step(faint, net_);
  EXPECT_TRUE(holds(net_.norm.bias, {4}, {0, 0, 0, 0}));
  EXPECT_EQ(optimizer.steps().item<int>(), 0);
  optimizer.step(faint, net_);
  EXPECT_TRUE(is_close(net_.norm.bias, -exact.norm.bias, {2e-2, 2e-3}));
  EXPECT_EQ(optimizer.loss_scale().item<double>(), 0x1p28);
  optimizer.step(faint, net_);
  EXPECT_EQ(optimizer.loss_scale().item<double>(), 0x1p29);

  // Each of these updates alone is less than bf16 can show.
  Tensor weight = ones({1}, bf16);
  optim::Optimizer patient(weight, optim::SGD{0x1p-10});
  for (int i = 0; i < 64; ++i) patient.update(weight, ones({1}, bf16));
  EXPECT_TRUE(is_equal(weight, full({1}, 1 - 0x1p-4, bf16)));
  weight = zeros({1}, bf16);
  patient.set_rate_factor(4);
  patient.update(weight, ones({1}, bf16));
  EXPECT_TRUE(holds(weight, {1}, {-0x1p-8}));
}

TEST_F(Modules, LbfgsFindsTheEndOfRosenbrocksValley) {
  Tensors point{tensor(-1.2), tensor(1.0)};
  int evaluations = 0;
  const auto valley = [&](const Tensors& p) {
    ++evaluations;
    return square(1 - p[0]) + 100 * square(p[1] - square(p[0]));
  };
  optim::LBFGS lbfgs(point, {.iterations = 100, .history = 5, .change_tolerance = 1e-16});
  EXPECT_LT(lbfgs.step(valley, point), 1e-13);
  EXPECT_TRUE(holds(stack(point), {2}, {1, 1}, {0, 1e-6}));
  EXPECT_LT(evaluations, 70);
}

}  // namespace
}  // namespace sinter::tests
