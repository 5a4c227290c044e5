#pragma once

#include <sinter/export.h>
#include <sinter/optim/schedule.h>
#include <sinter/tensor.h>

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

/// How an `Optimizer` changes one parameter. Formulas and defaults are PyTorch's.
namespace sinter::optim {

/// A tensor that a rule keeps for each parameter, in its shape.
struct Slot {
  std::string name;
  double initial = 0;
};

/// What a rule works on. It assigns to `parameter` and `slots`. All are f32, or f64 for a parameter
/// that is.
struct Update {
  Tensor parameter;
  Tensor gradient;
  std::vector<Tensor> slots;
  /// Of rank 0: the learning rate, and the number of this update of the parameter, from 1.
  Tensor rate;
  Tensor count;
};

/// Holds any struct with the three members that those below have. It is made implicitly.
struct Rule {
  template <class T>
    requires(!std::same_as<T, Rule>) &&
                requires(const T& rule, Update& update) { rule.apply(update); }
  Rule(const T& rule)
      : learning_rate(rule.learning_rate),
        slots([rule](const Shape& shape) { return rule.slots(shape); }),
        apply([rule](Update& update) { rule.apply(update); }) {
    if constexpr (requires { T::is_elementwise; }) is_elementwise = T::is_elementwise;
  }

  Schedule learning_rate;
  /// May throw, for settings or a shape that the rule cannot take.
  std::function<std::vector<Slot>(const Shape&)> slots;
  std::function<void(Update&)> apply;
  /// It treats each element by itself, so it can be sharded. A struct says so with a static member
  /// of this name.
  bool is_elementwise = false;
};

struct SINTER_API SGD {
  Schedule learning_rate = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;

  static constexpr bool is_elementwise = true;
  std::vector<Slot> slots(const Shape& shape) const;
  void apply(Update& update) const;
};

struct SINTER_API Adam {
  Schedule learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Added to the gradient.
  double weight_decay = 0;
  bool amsgrad = false;

  static constexpr bool is_elementwise = true;
  std::vector<Slot> slots(const Shape& shape) const;
  void apply(Update& update) const;
};

struct SINTER_API AdamW {
  Schedule learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// Shrinks the parameter itself.
  double weight_decay = 1e-2;
  bool amsgrad = false;

  static constexpr bool is_elementwise = true;
  std::vector<Slot> slots(const Shape& shape) const;
  void apply(Update& update) const;
};

/// Adaptive Nesterov momentum, as Xie et al. define and release it.
struct SINTER_API Adan {
  Schedule learning_rate = 1e-3;
  /// What the averages of the gradient, of its change and of the squared move keep of themselves.
  double beta1 = 0.98;
  double beta2 = 0.92;
  double beta3 = 0.99;
  double epsilon = 1e-8;
  /// Divides the parameter by `1 + rate * weight_decay`, or with `no_prox` shrinks it as AdamW
  /// does.
  double weight_decay = 0;
  bool no_prox = false;

  static constexpr bool is_elementwise = true;
  std::vector<Slot> slots(const Shape& shape) const;
  void apply(Update& update) const;
};

struct SINTER_API Adagrad {
  Schedule learning_rate = 1e-2;
  double learning_rate_decay = 0;
  double initial_accumulator = 0;
  double epsilon = 1e-10;
  double weight_decay = 0;

  static constexpr bool is_elementwise = true;
  std::vector<Slot> slots(const Shape& shape) const;
  void apply(Update& update) const;
};

struct SINTER_API RMSprop {
  Schedule learning_rate = 1e-2;
  double alpha = 0.99;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;

  static constexpr bool is_elementwise = true;
  std::vector<Slot> slots(const Shape& shape) const;
  void apply(Update& update) const;
};

/// Momentum that is made nearly orthogonal, for the matrices of hidden layers. Further axes count
/// as columns. Give the other parameters another rule, through a group.
struct SINTER_API Muon {
  /// What the rate is multiplied by: `sqrt(max(1, rows / columns))`, or, so that the rates of AdamW
  /// suit it, `0.2 * sqrt(max(rows, columns))`.
  enum class Scaling : std::uint8_t { original, match_adamw };

  Schedule learning_rate = 1e-3;
  double momentum = 0.95;
  double weight_decay = 0.1;
  bool nesterov = true;
  Scaling scaling = Scaling::original;
  /// Of the Newton-Schulz iteration. PyTorch runs it in bf16; unless told so, we do not narrow.
  int iterations = 5;
  std::optional<DType> dtype = std::nullopt;

  std::vector<Slot> slots(const Shape& shape) const;
  void apply(Update& update) const;
};

}  // namespace sinter::optim
