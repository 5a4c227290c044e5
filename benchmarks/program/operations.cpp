#include "operations.h"

#include <map>
#include <memory>

namespace bench {
namespace {

using Unary = Tensor (*)(const Tensor&);
using Binary = Tensor (*)(const Tensor&, const Tensor&);

Tensor neighbours(const Tensor& x) {
  return sn::roll(x, 1, 0) + sn::roll(x, -1, 0) + sn::roll(x, 1, 1) + sn::roll(x, -1, 1);
}

Tensor wave(const Tensor& start) {
  constexpr int steps = 1000;
  const auto step = [](const std::pair<Tensor, Tensor>& state, const Tensor& /*number*/) {
    const auto& [before, now] = state;
    const Tensor next = 2 * now - before + 0.2 * (neighbours(now) - 4 * now);
    return std::pair(std::pair(now, next), std::tuple());
  };
  return sn::scan(step, std::pair(start, start), sn::arange(steps)).first.second;
}

Tensor resized(const Tensor& x, int times, int over) {
  return sn::interpolate(x, {.size = {x.shape(2) * times / over, x.shape(3) * times / over},
                             .mode = sn::Interpolation::linear});
}

Tensor channels_first(const Tensor& x) {
  return sn::permute(x, {0, 3, 1, 2});
}

Tensor channels_last(const Tensor& x) {
  return sn::permute(x, {0, 2, 3, 1});
}

/// From RGB frames to smaller, blurred ones in YCbCr.
Tensor image_pipeline(const Tensor& frames) {
  const Tensor small = resized(channels_first(frames) / 255.0, 1, 3);
  const Tensor planes = sn::avg_pool2d(small, 3, {.stride = 1, .padding = 1});
  const auto mixed = [&](double red, double green, double blue, double offset) {
    const auto plane = [&](int colour) { return planes[{sn::Slice{}, colour}]; };
    return plane(0) * red + plane(1) * green + plane(2) * blue + offset;
  };
  return sn::astype(sn::stack({mixed(76.2, 149.7, 29.1, 0.5), mixed(-42.9, -84.1, 127, 128),
                               mixed(127, -106.3, -20.7, 128)},
                              -1),
                    sn::u8);
}

Tensor group_norm_channels_last(const Tensor& x) {
  return channels_last(sn::silu(sn::group_norm(channels_first(x), 8)));
}

Tensor mel_spectrogram(const Tensor& signals, const Tensor& filters) {
  const Tensor spectrum =
      sn::fft::stft(signals, 400, {.hop_length = 160, .window = sn::fft::hann_window(400)});
  const Tensor power = sn::sum(sn::square(sn::view_as_real(spectrum)), -1);
  return sn::log(sn::matmul(filters, power) + 1e-6);
}

/// That of half the sum of the squares of what `function` gives.
Tensor gradient_of(Unary function, const Tensor& x) {
  return sn::grad([=](const Tensor& y) { return sn::sum(sn::square(function(y))) / 2; })(x);
}

const std::map<std::string, Unary>& unary_operations() {
  using X = const Tensor&;
  static const std::map<std::string, Unary> all{
      {"top_40", [](X x) { return sn::topk(x, 40).first; }},
      {"sort", [](X x) { return sn::sort(x); }},
      {"median", [](X x) { return sn::median(x, -1); }},
      {"cumsum", [](X x) { return sn::cumsum(x, 0); }},
      {"rfft_and_back", [](X x) { return sn::fft::irfft(sn::fft::rfft(x)); }},
      {"cholesky", [](X x) { return sn::linalg::cholesky(x); }},
      {"inv", [](X x) { return sn::linalg::inv(x); }},
      {"qr", [](X x) { return std::apply(sn::matmul, sn::linalg::qr(x)); }},
      {"rolls", neighbours},
      {"wave", wave},
      {"wave_gradient", [](X x) { return gradient_of(wave, x); }},
      {"resize", [](X x) { return resized(x, 7, 4); }},
      {"resize_gradient", [](X x) { return gradient_of([](X y) { return resized(y, 2, 1); }, x); }},
      {"resize_u8", [](X x) { return channels_last(resized(channels_first(x), 2, 5)); }},
      {"image_pipeline", image_pipeline},
      {"max_pool_gradient",
       [](X x) {
         return gradient_of([](X y) { return sn::max_pool2d(y, 3, {.stride = 2, .padding = 1}); },
                            x);
       }},
      {"avg_pool_gradient",
       [](X x) { return gradient_of([](X y) { return sn::avg_pool2d(y, 2); }, x); }},
      {"group_norm_channels_last", group_norm_channels_last},
      {"group_norm_channels_last_gradient",
       [](X x) { return gradient_of(group_norm_channels_last, x); }},
      {"patches", [](X x) { return channels_last(sn::pixel_unshuffle(x, 4)); }},
  };
  return all;
}

const std::map<std::string, Binary>& binary_operations() {
  using X = const Tensor&;
  static const std::map<std::string, Binary> all{
      {"solve", [](X a, X b) { return sn::linalg::solve(a, b); }},
      {"mel_spectrogram", mel_spectrogram},
      {"grid_sample", [](X x, X grid) { return sn::grid_sample(x, grid); }},
      {"conv3d", [](X x, X weight) { return sn::conv3d(x, weight, {}, {.padding = 1}); }},
      {"conv_transpose",
       [](X x, X weight) {
         return sn::conv_transpose2d(x, weight, {}, {.stride = 2, .padding = 1});
       }},
      {"bf16_product", [](X a, X b) { return sn::matmul(a, b); }},
      {"histogram",
       [](X bins, X at) { return sn::scatter_add(bins, at, sn::ones(at.shape()), 0); }},
  };
  return all;
}

Call embedding_sgd(Inputs inputs) {
  struct Training {
    Tensor table;
    sn::optim::Optimizer optimizer{table, sn::optim::SGD{.learning_rate = 0.1}};
  };
  // A copy, so that nothing else holds the table that is updated.
  const auto training = std::make_shared<Training>(Training{inputs.tensors.at(1) + 0});
  sn::eval({training->table});
  const auto loss = [](const Tensor& table, const Tensor& tokens) {
    return sn::sum(sn::square(sn::embedding(tokens, table)));
  };
  const std::function step = [training, loss](const Tensor& tokens) -> Tensors {
    return {training->optimizer.step(loss, training->table, tokens)};
  };
  inputs.tensors.pop_back();
  return call_of(step, inputs, sn::State{training->table, training->optimizer});
}

}  // namespace

Call operation_call(const std::string& name, const Inputs& inputs) {
  using X = const Tensor&;
  if (const auto found = unary_operations().find(name); found != unary_operations().end())
    return call_of(std::function([f = found->second](X x) { return Tensors{f(x)}; }), inputs);
  if (const auto found = binary_operations().find(name); found != binary_operations().end()) {
    return call_of(std::function([f = found->second](X x, X y) { return Tensors{f(x, y)}; }),
                   inputs);
  }
  if (name == "scatter_add_rows") {
    return call_of(
        std::function([](X x, X at, X rows) { return Tensors{sn::index_add(x, at, rows, 0)}; }),
        inputs);
  }
  if (name == "embedding_sgd") return embedding_sgd(inputs);
  throw sn::Error("there is no operation called " + name);
}

}  // namespace bench
