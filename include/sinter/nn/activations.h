#pragma once

#include <sinter/nn/module.h>
#include <sinter/ops/activations.h>
#include <sinter/ops/elementwise.h>
#include <sinter/ops/manipulation.h>
#include <sinter/ops/nn.h>

#include <cstdint>

/// Small layers, mostly for a `Sequential`, which also takes any function of a tensor.
namespace sinter::nn {

struct Identity : Module<Identity> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return x; }
};

struct ReLU : Module<ReLU> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return relu(x); }
};

struct SiLU : Module<SiLU> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return silu(x); }
};

struct Sigmoid : Module<Sigmoid> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return sigmoid(x); }
};

struct Tanh : Module<Tanh> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return tanh(x); }
};

struct GELU : Module<GELU> {
  explicit GELU(GeluForm chosen = GeluForm::erf) : form(chosen) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return gelu(x, form); }

  GeluForm form;
};

struct LeakyReLU : Module<LeakyReLU> {
  explicit LeakyReLU(double below_zero = 0.01) : slope(below_zero) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return leaky_relu(x, slope); }

  double slope;
};

struct ReLU6 : Module<ReLU6> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return relu6(x); }
};

struct SELU : Module<SELU> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return selu(x); }
};

struct Mish : Module<Mish> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return mish(x); }
};

struct Hardsigmoid : Module<Hardsigmoid> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return hardsigmoid(x); }
};

struct Hardswish : Module<Hardswish> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return hardswish(x); }
};

struct LogSigmoid : Module<LogSigmoid> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return log_sigmoid(x); }
};

struct Softsign : Module<Softsign> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return softsign(x); }
};

struct Tanhshrink : Module<Tanhshrink> {
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return tanhshrink(x); }
};

struct ELU : Module<ELU> {
  explicit ELU(double scale = 1) : alpha(scale) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return elu(x, alpha); }

  double alpha;
};

struct CELU : Module<CELU> {
  explicit CELU(double scale = 1) : alpha(scale) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return celu(x, alpha); }

  double alpha;
};

struct Softplus : Module<Softplus> {
  explicit Softplus(double sharpness = 1) : beta(sharpness) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return softplus(x, beta); }

  double beta;
};

struct Hardshrink : Module<Hardshrink> {
  explicit Hardshrink(double reach = 0.5) : lambda(reach) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return hardshrink(x, lambda); }

  double lambda;
};

struct Softshrink : Module<Softshrink> {
  explicit Softshrink(double reach = 0.5) : lambda(reach) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return softshrink(x, lambda); }

  double lambda;
};

struct GLU : Module<GLU> {
  explicit GLU(int halved = -1) : axis(halved) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return glu(x, axis); }

  int axis;
};

struct Softmax : Module<Softmax> {
  explicit Softmax(int over = -1) : axis(over) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return softmax(x, axis); }

  int axis;
};

struct LogSoftmax : Module<LogSoftmax> {
  explicit LogSoftmax(int over = -1) : axis(over) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return log_softmax(x, axis); }

  int axis;
};

struct Softmin : Module<Softmin> {
  explicit Softmin(int over = -1) : axis(over) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return softmin(x, axis); }

  int axis;
};

struct Hardtanh : Module<Hardtanh> {
  explicit Hardtanh(double least = -1, double most = 1) : low(least), high(most) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return hardtanh(x, low, high); }

  double low;
  double high;
};

struct Threshold : Module<Threshold> {
  Threshold(double up_to, double instead) : limit(up_to), value(instead) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return threshold(x, limit, value); }

  double limit;
  double value;
};

/// A `LeakyReLU` that draws a slope for each element in training mode, and has their mean in eval.
struct SINTER_API RReLU : Module<RReLU> {
  explicit RReLU(double least = 1.0 / 8, double most = 1.0 / 3);
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  double lower;
  double upper;
};

/// Learns one slope, or one for each channel on axis 1.
struct SINTER_API PReLU : Module<PReLU> {
  explicit PReLU(std::int64_t slopes = 1, double initial = 0.25);
  void visit_state(StateVisitor& visit) { visit("weight", weight); }
  Tensor forward(const Tensor& x) const { return prelu(x, weight); }

  Tensor weight;
};

/// Merges the axes from `first` to `last`: by default, all but the batch.
struct Flatten : Module<Flatten> {
  explicit Flatten(int from = 1, int through = -1) : first(from), last(through) {}
  void visit_state(StateVisitor& /*visit*/) {}
  Tensor forward(const Tensor& x) const { return flatten(x, first, last); }

  int first;
  int last;
};

struct DropoutOptions {
  /// Drops whole channels of [batch, channels, ...], as PyTorch's Dropout2d does.
  bool whole_channels = false;
};

/// In training mode, zeroes each element with the given probability and scales the others up.
struct SINTER_API Dropout : Module<Dropout> {
  explicit Dropout(double chance = 0.5, const DropoutOptions& settings = {});
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  double probability;
  DropoutOptions options;
};

/// In training mode, adds normal noise with the given standard deviation.
struct SINTER_API GaussianNoise : Module<GaussianNoise> {
  explicit GaussianNoise(double spread);
  void visit_state(StateVisitor& visit);
  Tensor forward(const Tensor& x) const;

  double deviation;
};

}  // namespace sinter::nn
