#include <sinter/compile.h>
#include <sinter/nn.h>
#include <sinter/ops.h>
#include <sinter/optim.h>
#include <sinter/safetensors.h>
#include <sinter/stats.h>

#include "frontend/core/record.h"
#include "tests/support/compare.h"

// Compares with what make_pytorch_values.py stored, which also explains the names in that file.
namespace sinter::tests {
namespace {

using namespace nn;

/// f32 against f64, over a few dozen operations.
constexpr Tolerance usual{2e-5, 2e-5};

Tensor joined(const Tensors& tensors) {
  Tensors flat;
  for (const Tensor& tensor : tensors) {
    if (tensor.is_defined()) flat.push_back(reshape(tensor, {-1}));
  }
  return concatenate(flat);
}

Tensor whole(const RecurrentResult& result) {
  return joined({result.output, result.hidden, result.cell});
}

Tensors by_name(TreeView tree) {
  Tensors tensors;
  for (const auto& [name, tensor] : state_dict(tree)) tensors.push_back(tensor);
  return tensors;
}

class PyTorchCurve : public DeviceTest {
 protected:
  const Tensor& stored(const std::string& name) {
    if (file_.tensors.empty()) file_ = load_safetensors(SINTER_PYTORCH_VALUES);
    return file_.at(name);
  }

  /// The loading is strict, so this also checks every name and shape.
  void load(TreeRef module, const std::string& name) {
    stored(name + "/x0");
    StateDict own;
    for (const auto& [key, tensor] : file_.tensors) {
      if (key.starts_with(name + "/w.")) own.emplace(key, tensor);
    }
    load_state_dict(module, own, {.rename = {{name + "/w.", ""}}});
  }

  Safetensors file_;
};

class PyTorchValues : public PyTorchCurve {
 protected:
  void SetUp() override {
    if (!is_thorough_on(device())) GTEST_SKIP();  // Hundreds of kernels.
    PyTorchCurve::SetUp();
  }

  template <class M>
  void check(const std::string& name, M module,
             const std::type_identity_t<std::function<Tensor(M&, const Tensors&)>>& call) {
    SCOPED_TRACE(name);
    load(module, name);
    Tensors all;
    Tensors varied;
    while (file_.tensors.contains(name + "/x" + std::to_string(all.size()))) {
      all.push_back(stored(name + "/x" + std::to_string(all.size())));
      varied.push_back(is_floating(all.back().dtype()) ? all.back() : Tensor());
    }
    const auto total = [&](Tensors x, M& traced) {
      for (std::size_t i = 0; i < x.size(); ++i) x[i] = x[i].is_defined() ? x[i] : all[i];
      const Tensor y = call(traced, x);
      return std::pair(sum(reshape(y, {-1}) * cos(arange(y.elements(), f32))), y);
    };
    const auto [results, slopes] = value_and_grad<0, 1>(total)(varied, module);
    Tensors gradients = std::get<0>(slopes);
    for (const Tensor& each : by_name(std::get<1>(slopes))) gradients.push_back(each);
    const Tensor gradient = joined(gradients);
    eval({results.second, gradient});
    EXPECT_TRUE(is_close(results.second, stored(name + "/y"), usual));
    EXPECT_TRUE(is_close(gradient, stored(name + "/g"), usual));
  }

  void check(const std::string& name, const Layer& layer) {
    check(name, layer, [](Layer& traced, const Tensors& x) { return traced(x[0]); });
  }
  void check_function(const std::string& name, const std::function<Tensor(const Tensors&)>& f) {
    check(name, Layer(Identity()), [&](Layer& /*unused*/, const Tensors& x) { return f(x); });
  }

  Sequential regression() {
    Sequential model{Linear(3, 4), Tanh(), Linear(4, 2)};
    load(model, "regression");
    return model;
  }
  static Tensor error(const Sequential& model, const Tensor& x, const Tensor& y) {
    return mse_loss(model(x), y);
  }

  void check_rule(const std::string& name, const optim::Rule& rule,
                  const optim::OptimizerOptions& options = {}, Tolerance tolerance = usual) {
    Sequential model = regression();
    optim::Optimizer optimizer(model, rule, options);
    const auto step =
        compile([&](const Tensor& x, const Tensor& y) { optimizer.step(error, model, x, y); },
                State{model, optimizer});
    const Tensors x = split(stored("regression/x0"), static_cast<int>(options.accumulate));
    const Tensors y = split(stored("regression/x1"), static_cast<int>(options.accumulate));
    for (std::size_t i = 0; i < 6 * x.size(); ++i) step(x[i % x.size()], y[i % x.size()]);
    EXPECT_EQ(optimizer.steps().item<int>(), 6) << name;
    EXPECT_TRUE(is_close(joined(by_name(model)), stored("regression/" + name), tolerance)) << name;
  }
};

template <int Axes>
Sequential pools() {
  return {MaxPool<Axes>(2, {.stride = 1}), AvgPool<Axes>(2, {.stride = 1, .padding = 1}),
          AdaptiveMaxPool<Axes>(3), AdaptiveAvgPool<Axes>(2)};
}

TEST_P(PyTorchValues, SimpleLayers) {
  check("linear", Linear(4, 3));
  check("embedding", Embedding(5, 3, {.padding_index = 1}));
  check("conv1d", Conv1d(4, 2, 3, {.stride = 2, .padding = 1, .groups = 2}));
  check("conv2d", Conv2d(2, 3, {3, 2}, {.dilation = {1, 2}, .bias = false}));
  check("conv3d", Conv3d(1, 2, 2, {.padding = 1, .padding_mode = PadMode::wrap}));
  check("reflected",
        Conv1d(1, 2, 4, {.padding = Padding::same(), .padding_mode = PadMode::reflect}));
  check("transposed1d",
        ConvTranspose1d(2, 4, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2}));
  check("transposed2d", ConvTranspose2d(2, 1, 2, {.stride = 2}));
  check("transposed3d", ConvTranspose3d(1, 2, 2));
  check("pools1d", pools<1>());
  check("pools2d", pools<2>());
  check("pools3d", pools<3>());
  check("layer_norm", LayerNorm({2, 3}));
  check("plain_layer_norm", LayerNorm({2, 3}, {.affine = false}));
  check("rms_norm", RMSNorm(4, {.epsilon = 1e-2}));
  check("group_norm", GroupNorm(2, 4));
  check("instance_norm", InstanceNorm2d(2, {.affine = true}));
  const auto thrice = [](BatchNorm& norm, const Tensors& x) {
    return joined({norm(x[0]), norm(x[0] * x[0]), norm.eval()(x[0])});
  };
  check("batch_norm", BatchNorm2d(2), thrice);
  check("cumulative_batch_norm", BatchNorm2d(2, {.momentum = std::nullopt}), thrice);
  check("sequential", Sequential{PReLU(3), GELU(), LeakyReLU(0.2), SiLU(), Tanh(), Identity(),
                                 Flatten(), Linear(6, 4), ReLU(), Sigmoid(), Dropout().eval()});
  Linear adapted(4, 3);
  add_lora(adapted, "weight", {.rank = 2, .alpha = 6});
  check("lora", adapted.unfreeze());
  check("swiglu", SwiGLU(4, 3));
  check("deformed", DeformConv2d(4, 2, 2, {.stride = 2, .padding = 1, .groups = 2}),
        [](DeformConv2d& conv, const Tensors& x) { return conv(x[0], x[1], x[2]); });
  check("pixels",
        Sequential{Upsample({.scale_factor = {2}, .mode = Interpolation::linear}),
                   PixelUnshuffle(2), LocalResponseNorm(3, {.alpha = 0.5}),
                   Unfold(2, {.padding = 1}), Fold({3, 2}, 2, {.padding = 1}), PixelShuffle(2)});
  const std::vector<Layer> activations{ReLU6(),
                                       SELU(),
                                       Mish(),
                                       Hardsigmoid(),
                                       Hardswish(),
                                       LogSigmoid(),
                                       Softsign(),
                                       Tanhshrink(),
                                       ELU(0.5),
                                       CELU(2),
                                       Softplus(2),
                                       Hardshrink(1),
                                       Softshrink(1),
                                       GLU(0),
                                       Softmax(0),
                                       LogSoftmax(),
                                       Softmin(0),
                                       Hardtanh(-2, 3),
                                       Threshold(0.5, 7),
                                       RReLU(0.1, 0.5).eval()};
  check_function("activations", [&](const Tensors& x) {
    Tensors all;
    for (const Layer& each : activations) all.push_back(each(4 * x[0]));
    return joined(all);
  });
}

TEST_P(PyTorchValues, LanczosResizingIsPillows) {
  const Tensor x = stored("lanczos/x0");
  const InterpolateOptions options{
      .size = {7, 13}, .mode = Interpolation::lanczos, .antialias = true};
  EXPECT_TRUE(is_close(interpolate(x, options), stored("lanczos/y"), usual));
  EXPECT_TRUE(is_close(interpolate(ones_like(x), {.scale_factor = {2}, .mode = options.mode}),
                       ones({1, 1, 38, 12}), usual));
  EXPECT_TRUE(fails_with([&] { grid_sample(x, zeros({1, 1, 1, 2}), {.mode = options.mode}); },
                         {"lanczos"}));
}

TEST_P(PyTorchValues, RecurrentLayers) {
  check("rnn", RNN(3, 2, {.bidirectional = true}),
        [](RNN& rnn, const Tensors& x) { return whole(rnn(x[0], {.hidden = x[1]})); });
  check("relu_rnn", RNN(3, 2, {.layers = 2, .bias = false}, Nonlinearity::relu),
        [](RNN& rnn, const Tensors& x) { return whole(rnn(x[0])); });
  check("lstm", LSTM(3, 2, {.layers = 2, .bidirectional = true}),
        [](LSTM& lstm, const Tensors& x) { return whole(lstm(x[0], {x[1], x[2]})); });
  check("projected", LSTM(3, 4, {.layers = 2, .bidirectional = true, .proj_size = 2}),
        [](LSTM& lstm, const Tensors& x) { return whole(lstm(x[0], {x[1], x[2]})); });
  check("gru", GRU(3, 2, {.layers = 2, .bidirectional = true}),
        [](GRU& gru, const Tensors& x) { return whole(gru(x[0], {.lengths = x[1]})); });
}

TEST_P(PyTorchValues, AttentionLayers) {
  using Attention = MultiheadAttention;
  check("self_attention", Attention(4, 2), [](Attention& attention, const Tensors& x) {
    return attention(x[0], {.key_padding_mask = x[1], .causal = true});
  });
  check("cross_attention", Attention(4, 2, {.key_width = 3, .value_width = 2}),
        [](Attention& attention, const Tensors& x) {
          return attention(x[0], x[1], x[2], {.mask = x[3]});
        });
  check("grouped_attention",
        Attention(8, 4, {.bias = false, .key_heads = 2, .rotary = RotaryOptions{}}),
        [](Attention& attention, const Tensors& x) { return attention(x[0], {.causal = true}); });
  check("transformer", Transformer(4, 2, 2, 1, {.feedforward = 6, .dropout = 0}),
        [](Transformer& model, const Tensors& x) { return model(x[0], x[1], x[2]); });
  const TransformerOptions options{.feedforward = 6,
                                   .dropout = 0,
                                   .activation = GELU(),
                                   .norm_first = true,
                                   .bias = false,
                                   .epsilon = 1e-3};
  check("decoder_layer", TransformerDecoderLayer(4, 2, options),
        [](TransformerDecoderLayer& layer, const Tensors& x) { return layer(x[0], x[1]); });
  check_function("sinusoidal", [](const Tensors& x) { return SinusoidalEncoding()(x[0], 5); });
  check_function("rotary", [](const Tensors& x) { return RotaryEncoding()(x[0], 5); });
}

TEST_P(PyTorchValues, Losses) {
  using enum LossReduction;
  using X = const Tensors&;
  const Tensor weight = tensor({0.5F, 1.F, 2.F});
  const std::map<std::string, std::function<Tensor(X)>> losses{
      {"mse", [](X x) { return mse_loss(x[0], x[1]); }},
      {"l1", [](X x) { return l1_loss(x[0], x[1], sum); }},
      {"huber", [](X x) { return huber_loss(x[0], x[1], 0.75, none); }},
      {"smooth_l1", [](X x) { return smooth_l1_loss(x[0], x[1], 0.5); }},
      {"cross_entropy",
       [&](X x) {
         return cross_entropy(x[0], x[1],
                              {.weight = weight, .ignore_index = 1, .label_smoothing = 0.1});
       }},
      {"soft_cross_entropy",
       [&](X x) { return cross_entropy(x[0], softmax(x[1]), {.weight = weight}); }},
      {"nll", [&](X x) { return nll_loss(x[0], x[1], {.weight = weight, .ignore_index = 0}); }},
      {"binary", [](X x) { return binary_cross_entropy(sigmoid(x[0]), sigmoid(x[1])); }},
      {"binary_logits",
       [&](X x) {
         return binary_cross_entropy_with_logits(x[0], sigmoid(x[1]), {.pos_weight = weight});
       }},
      {"kl", [](X x) { return kl_div(x[0], softmax(x[1]), {.reduction = batch_mean}); }},
      {"cosine", [](X x) { return cosine_embedding_loss(x[0], x[1], x[2], -0.5); }},
      {"ranking", [](X x) { return margin_ranking_loss(x[0], x[1], x[2], 0.5); }},
      {"margin", [&](X x) { return multi_margin_loss(x[0], x[1], {.p = 2, .weight = weight}); }},
      {"triplet", [](X x) { return triplet_margin_loss(x[0], x[1], x[2], {.swap = true}); }},
      {"lp", [](X x) { return lp_loss(x[0], x[1], 1.5); }},
      {"poisson", [](X x) { return poisson_nll_loss(x[0], x[1], {.full = true}); }},
      {"poisson_rates",
       [](X x) {
         return poisson_nll_loss(x[0] * x[0], x[1] * x[1], {.log_input = false, .epsilon = 0.1});
       }},
      {"gaussian", [](X x) { return gaussian_nll_loss(x[0], x[1], x[2] * x[2], {true, 0.3}); }},
      {"gaussian_rows", [](X x) { return gaussian_nll_loss(x[0], x[1], exp(x[2])); }},
      {"hinge", [](X x) { return hinge_embedding_loss(x[0], x[1], 0.5, none); }},
      {"soft_margin", [](X x) { return soft_margin_loss(x[0], x[1]); }},
      {"distance", [](X x) { return pairwise_distance(x[0], x[1], {3, 0.1, keep_dims}); }},
      {"rnnt", [](X x) { return rnnt_loss(x[0], x[1], x[2], x[3]); }},
      {"rnnt_each",
       [](X x) {
         return rnnt_loss(log_softmax(x[0]), x[1], x[2], x[3],
                          {.blank = 0, .reduction = none, .fused_log_softmax = false});
       }},
      {"ctc",
       [](X x) { return ctc_loss(log_softmax(x[0]), x[1], x[2], x[3], {.zero_infinity = true}); }},
      {"ctc_each", [](X x) { return ctc_loss(log_softmax(x[0]), x[1], x[2], x[3], {4, none}); }}};
  for (const auto& [name, loss] : losses) check_function(name, loss);

  const auto ctc = [&](const Tensor& frames) {
    return ctc_loss(stored("ctc/x0"), stored("ctc/x1"), frames, stored("ctc/x3")).item<float>();
  };
  EXPECT_TRUE(std::isinf(ctc(stored("ctc/x2"))));
  EXPECT_TRUE(fails_with([&] { ctc(stored("ctc/x2") + 1); }, {"ctc_loss"}));
}

TEST_P(PyTorchValues, ATransducerIgnoresItsPaddingAndClampsItsGradient) {
  const Tensor frames = stored("rnnt/x2");
  const Tensor lengths = stored("rnnt/x3");
  const auto loss = [&](const Tensor& x, const Tensor& targets) {
    return rnnt_loss(x, targets, frames, lengths, {.clamp = 0.2});
  };
  Tensor padded = stored("rnnt_clamped/x0");
  padded.set({1, Slice{2}}, NAN).set({2, Slice{}, Slice{1}}, INFINITY);
  const Tensor targets = where(stored("rnnt/x1") == 0, -100, stored("rnnt/x1"));
  EXPECT_TRUE(is_close(grad(loss)(padded, targets), stored("rnnt_clamped/g"), usual));
  EXPECT_TRUE(fails_with([&] { loss(padded, targets + 2).item<float>(); }, {"rnnt_loss"}));
  EXPECT_TRUE(fails_with([&] { loss(padded, narrow(targets, 1, 0, 2)); }, {"3 on axis 2"}));
}

TEST_P(PyTorchValues, Optimizers) {
  using namespace optim;
  check_rule("sgd", SGD{0.1});
  check_rule("momentum", SGD{0.1, 0.9, 0.25, 0.1});
  check_rule("nesterov", SGD{.learning_rate = 0.1, .momentum = 0.9, .nesterov = true});
  check_rule("adam", Adam{.learning_rate = 0.05, .weight_decay = 0.1});
  check_rule("amsgrad", Adam{.learning_rate = 0.2, .beta1 = 0.8, .beta2 = 0.5, .amsgrad = true});
  check_rule("adamw", AdamW{.learning_rate = 0.05, .weight_decay = 0.2});
  check_rule("adamw", AdamW{.learning_rate = 0.05, .weight_decay = 0.2},
             {.accumulate = 3, .loss_scaling = LossScaling{.growth_interval = 2}});
  check_rule("adan", Adan{.learning_rate = 0.05, .weight_decay = 0.2});
  check_rule("adan_no_prox", Adan{.learning_rate = 0.05, .weight_decay = 0.2, .no_prox = true});
  check_rule("adagrad", Adagrad{0.1, 0.1, 0.01, 1e-10, 0.1});
  check_rule("rmsprop", RMSprop{});
  check_rule("centered", RMSprop{0.01, 0.9, 1e-8, 0.1, 0.5, true});
  check_rule("groups", AdamW{0.01}, {.groups = {{"*.bias", AdamW{0.1}}}});
  check_rule("clip_norm", SGD{0.1}, {.clip_norm = 0.5, .accumulate = 2});
  check_rule("clip_value", SGD{0.1}, {.clip_value = 0.05});
  const OptimizerOptions biases{.groups = {{"*.bias", SGD{0.1}}}};
  check_rule("muon", Muon{0.02}, biases);
  check_rule("muon_matched", Muon{0.02, 0.95, 0.1, false, Muon::Scaling::match_adamw}, biases);
  // Six moves of about 0.01 each, from an iteration that magnifies the rounding of bf16.
  check_rule("muon_bf16", Muon{.learning_rate = 0.02, .dtype = bf16}, biases, {0, 4e-3});

  Sequential model = regression();
  LBFGS lbfgs(model, {.learning_rate = 0.5, .iterations = 2, .history = 4, .line_search = false});
  for (int i = 0; i < 6; ++i) {
    lbfgs.step(error, model, stored("regression/x0"), stored("regression/x1"));
  }
  EXPECT_TRUE(is_close(joined(by_name(model)), stored("regression/lbfgs"), usual));
}

TEST_P(PyTorchValues, Schedules) {
  using namespace optim;
  const std::map<std::string, Schedule> schedules{
      {"linear", linear_schedule(0.5, 0.1, 7)},
      {"step", step_decay(0.5, 3, 0.5)},
      {"exponential", exponential_decay(0.5, 0.9)},
      {"cosine", cosine_decay(0.5, 11, 0.1)},
      {"noam", noam(16, 4, 0.5)},
      {"warmup", warmup(4, cosine_decay(0.5, 8))},
      {"product", step_decay(0.5, 3, 0.5) * exponential_decay(1, 0.9)},
      {"join", join({exponential_decay(0.5, 0.9), step_decay(0.5, 3, 0.5)}, {5})}};
  for (const auto& [name, schedule] : schedules) {
    const Tensor& expected = stored("schedule/" + name);
    EXPECT_TRUE(is_close(schedule(arange(12)), expected)) << name;
    EXPECT_NEAR(schedule.at(6), expected.to_vector<double>()[6], 1e-7) << name;
  }
}

SINTER_ON_EVERY_DEVICE(PyTorchValues);

struct LanguageModel : Module<LanguageModel> {
  Embedding tokens{11, 16};
  Embedding positions{8, 16};
  TransformerEncoder stack{16,
                           2,
                           2,
                           {.feedforward = 32,
                            .dropout = 0,
                            .activation = GELU(),
                            .norm_first = true,
                            .final_norm = true}};

  void visit_state(StateVisitor& visit) {
    visit("tokens", tokens);
    visit("positions", positions);
    visit("stack", stack);
    visit.tied("head.weight", tokens.weight);
  }
  Tensor forward(const Tensor& text) const {
    return tokens.as_linear(stack(tokens(text) + positions.weight, {.causal = true}));
  }
};

TEST_P(PyTorchCurve, TwentyStepsOfATransformerFollowIt) {
  LanguageModel model;
  load(model, "curve");
  optim::Optimizer optimizer(
      model,
      optim::AdamW{.learning_rate = optim::warmup(4, optim::cosine_decay(1.5e-2, 16)),
                   .weight_decay = 0.1},
      {.clip_norm = 1});
  const auto loss = [](const LanguageModel& traced, const Tensor& text) {
    return cross_entropy(traced(narrow(text, 1, 0, 8)), narrow(text, 1, 1, 8));
  };
  const auto step = compile([&](const Tensor& text) { return optimizer.step(loss, model, text); },
                            State{model, optimizer});
  const Tensors batches = unstack(astype(stored("curve/x0"), i64));
  eval(batches);
  std::vector<double> curve{step(batches[0]).item<double>()};
  const Stats before = stats();
  const auto addresses = [&] {
    std::vector<const void*> all;
    for (const Tensor& each : by_name(State(model, optimizer)))
      all.push_back(frontend::storage_of(each)->address());
    return all;
  };
  for (int i = 1; i < 20; ++i) {
    const std::vector<const void*> places = addresses();
    curve.push_back(step(batches[i]).item<double>());
    if (device() == Device::cpu()) {
      EXPECT_EQ(addresses(), places) << "it works in place";
    }
  }
  EXPECT_EQ(stats().plans_built + stats().plans_loaded, before.plans_built + before.plans_loaded);
  EXPECT_TRUE(are_close(curve, stored("curve/y").to_vector<double>(), usual));
}

SINTER_ON_EVERY_DEVICE(PyTorchCurve);

}  // namespace
}  // namespace sinter::tests
