#pragma once

#include <sinter/nn/module.h>

#include <cstdint>
#include <vector>

/// Recurrent layers over [batch, time, features]. A layer is one loop in the graph, at any length.
namespace sinter::nn {

struct RecurrentOptions {
  std::int64_t layers = 1;
  bool bias = true;
  /// Between layers, in training mode.
  double dropout = 0;
  bool bidirectional = false;
  /// If not 0, an LSTM projects its hidden state and its output to this width. The cell keeps its
  /// own.
  std::int64_t proj_size = 0;
};

struct RecurrentInputs {
  /// The first states, each [layers * directions, batch, width]; zeros if left out. Only an LSTM
  /// has a cell.
  Tensor hidden = {};
  Tensor cell = {};
  /// [batch]. Steps past a sequence's length give zeros, and leave its state as it is.
  Tensor lengths = {};
};

struct RecurrentResult {
  Tensor output;  ///< [batch, time, directions * width]
  /// The last states, shaped as the first.
  Tensor hidden;
  Tensor cell;

  void visit_state(StateVisitor& visit) {
    visit("output", output);
    visit("hidden", hidden);
    visit("cell", cell);
  }
};

/// What `RNN`, `LSTM` and `GRU` share.
class SINTER_API RecurrentBase : public ModuleBase {
 public:
  enum class Kind : std::uint8_t { tanh, relu, lstm, gru };

  /// Named "weight_ih_l0", "bias_hh_l1_reverse" and so on. Gates are stacked in PyTorch's order.
  struct Weights {
    Tensor weight_ih;
    Tensor weight_hh;
    Tensor bias_ih;
    Tensor bias_hh;
    Tensor weight_hr = {};
  };

  RecurrentBase(Kind kind, std::int64_t in, std::int64_t width, const RecurrentOptions& options);
  void visit_state(StateVisitor& visit);
  RecurrentResult forward(const Tensor& x, const RecurrentInputs& inputs = {}) const;

  /// For each direction of each layer.
  std::vector<Weights> weights;

 private:
  Kind kind_;
  RecurrentOptions options_;
};

enum class Nonlinearity : std::uint8_t { tanh, relu };

struct SINTER_API RNN : Module<RNN, RecurrentBase> {
  RNN(std::int64_t in, std::int64_t width, const RecurrentOptions& options = {},
      Nonlinearity nonlinearity = Nonlinearity::tanh);
  RecurrentResult operator()(const Operand& x, const RecurrentInputs& inputs = {}) const;
};

struct SINTER_API LSTM : Module<LSTM, RecurrentBase> {
  LSTM(std::int64_t in, std::int64_t width, const RecurrentOptions& options = {});
  RecurrentResult operator()(const Operand& x, const RecurrentInputs& inputs = {}) const;
};

struct SINTER_API GRU : Module<GRU, RecurrentBase> {
  GRU(std::int64_t in, std::int64_t width, const RecurrentOptions& options = {});
  RecurrentResult operator()(const Operand& x, const RecurrentInputs& inputs = {}) const;
};

}  // namespace sinter::nn
