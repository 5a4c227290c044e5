#include "tests/frontend/op_table/op_cases.h"

namespace sinter::tests::cases {
namespace {

std::vector<OpCase> layer_cases() {
  const Dim n = case_extent();
  return {
      {"conv1d_same",
       floats,
       {{{2, 2, n}}, {{3, 2, 4}}},
       [](const Tensors& x) {
         return conv1d(x[0], x[1], {}, {.padding = Padding::same(), .dilation = 2});
       },
       summed,
       1},
      {"conv3d_grouped",
       floats,
       {{{n, 2, 3, 2, 3}}, {{2, 1, 2, 2, 2}}, {{2}}},
       [](const Tensors& x) {
         return conv3d(x[0], x[1], x[2], {.stride = {1, 2, 2}, .padding = {0, 1, 0}, .groups = 2});
       },
       summed},
      {"conv_transpose2d",
       floats,
       {{{1, 4, 2, n}}, {{4, 1, 3, 3}}, {{2}}},
       [](const Tensors& x) {
         return conv_transpose2d(x[0], x[1], x[2],
                                 {.stride = 2,
                                  .padding = 1,
                                  .output_padding = {1, 0},
                                  .dilation = {2, 1},
                                  .groups = 2});
       },
       summed,
       1},
      {"deform_conv2d",
       {f32, f64},
       {{{n, 2, 3, 3}}, {{n, 8, 1, 1}}, {{2, 2, 2, 2}}, {{n, 4, 1, 1}}},
       [](const Tensors& x) {
         return deform_conv2d(x[0], x[1], x[2], {}, {.stride = 2, .mask = x[3]});
       },
       summed},
      {"unfold",
       widths,
       {{{1, 2, 3, n}}},
       [](const Tensors& x) { return unfold(x[0], {2, 3}, {.stride = {1, 2}, .padding = 1}); },
       exact,
       1},
      {"fold",
       floats,
       {{{n, 4, 6}}},
       [](const Tensors& x) { return fold(x[0], {3, 4}, 2); },
       summed},
      {"max_pool1d_ceil",
       floats,
       {{{2, n}}},
       [](const Tensors& x) {
         return max_pool1d(x[0], 3, {.stride = 4, .padding = 1, .ceil_mode = true});
       },
       exact,
       1},
      {"max_unpool2d",
       floats,
       {{{n, 4, 4}}},
       [](const Tensors& x) {
         return std::apply([](const Tensor& y, const Tensor& at) { return max_unpool2d(y, at, 2); },
                           max_pool2d_with_indices(x[0], 2));
       }},
      {"avg_pool3d_ceil",
       floats,
       {{{n, 3, 3, 4}}},
       [](const Tensors& x) {
         return avg_pool3d(x[0], 3, {.stride = 2, .padding = 1, .ceil_mode = true});
       },
       summed},
      {"lp_pool1d",
       floats,
       {{{n, 6}, Fill::positive}},
       [](const Tensors& x) { return lp_pool1d(x[0], 3, 2); },
       summed},
      {"adaptive_avg_pool2d",
       floats,
       {{{2, 5, n}}},
       [](const Tensors& x) { return adaptive_avg_pool2d(x[0], {2, 3}); },
       summed,
       1},
      {"adaptive_max_pool2d",
       floats,
       {{{2, 4, n}}},
       [](const Tensors& x) { return adaptive_max_pool2d(x[0], {2, 3}); },
       exact,
       1},
      {"interpolate_nearest",
       widths,
       {{{1, 2, 3, n}}},
       [](const Tensors& x) { return interpolate(x[0], {.scale_factor = {2, 1.5}}); },
       exact,
       1},
      {"interpolate_linear",
       floats,
       {{{n, 1, 3, 4}}},
       [](const Tensors& x) {
         return interpolate(x[0],
                            {.size = {5, 3}, .mode = Interpolation::linear, .align_corners = true});
       },
       summed},
      {"interpolate_cubic",
       floats,
       {{{n, 1, 3, 4}}},
       [](const Tensors& x) {
         return interpolate(x[0], {.size = {5, 3}, .mode = Interpolation::cubic});
       },
       summed},
      {"interpolate_antialiased",
       floats,
       {{{n, 1, 3, 7}}},
       [](const Tensors& x) {
         return interpolate(x[0],
                            {.size = {2, 3}, .mode = Interpolation::cubic, .antialias = true});
       },
       summed},
      {"grid_sample",
       floats,
       {{{1, 2, 3, 4}}, {{1, n, 2, 2}}},
       [](const Tensors& x) { return grid_sample(x[0], x[1]); },
       summed},
      {"grid_sample_reflected",
       floats,
       {{{1, 2, 3, 4}}, {{1, n, 1, 2}}},
       [](const Tensors& x) {
         return grid_sample(x[0], x[1], {Interpolation::cubic, GridPadding::reflection, true});
       },
       summed},
      {"affine_grid",
       floats,
       {{{2, 2, 3}}, {{n}, Fill::any, u8}},
       [](const Tensors& x) { return affine_grid(x[0], {2, 1, 2, x[1].shape(0)}); },
       summed},
      {"pixel_shuffle",
       widths,
       {{{4, 3, n}}},
       [](const Tensors& x) { return pixel_unshuffle(flip(pixel_shuffle(x[0], 2), -1), 2); }},
      {"batch_norm_with_options",
       floats,
       {{{n, 3, 2}}, {{3}}, {{3}, Fill::positive}, {{3}}},
       [](const Tensors& x) { return batch_norm(x[0], x[1], x[2], x[3], x[1]); },
       summed},
      {"batch_norm_training",
       floats,
       {{{4, n, 3}}, {{n}}},
       [](const Tensors& x) { return batch_norm_training(x[0], x[1]).output; },
       summed},
      {"group_norm",
       floats,
       {{{n, 4, 5}}, {{4}}, {{4}}},
       [](const Tensors& x) { return group_norm(x[0], 2, x[1], x[2]); },
       summed},
      {"instance_norm",
       floats,
       {{{2, n, 9}}},
       [](const Tensors& x) { return instance_norm(x[0]); },
       summed},
      {"local_response_norm",
       floats,
       {{{n, 5, 2}}},
       [](const Tensors& x) { return local_response_norm(x[0], 4, {.alpha = 0.5}); },
       summed},
      {"cosine_similarity",
       floats,
       {{{n, 5}}, {{5}}},
       [](const Tensors& x) { return cosine_similarity(x[0], x[1]); },
       summed},
      {"rotary_embedding",
       floats,
       {{{n, 5}}, {{n, 2}}, {{n, 2}}},
       [](const Tensors& x) { return rotary_embedding(x[0], x[1], x[2]); },
       summed},
      {"attention_grouped",
       floats,
       {{{4, n, 3}}, {{2, 5, 3}}, {{2, 5, 2}}, {{n, 5}}},
       [](const Tensors& x) {
         return scaled_dot_product_attention(x[0], x[1], x[2],
                                             {.bias = x[3], .grouped_heads = true});
       },
       summed},
      {"smoothed_cross_entropy",
       floats,
       {{{n, 4}}, {{n}, Fill::index, i64, 4}, {{4}, Fill::positive}},
       [](const Tensors& x) {
         return cross_entropy(x[0], x[1],
                              {.reduction = LossReduction::none,
                               .weight = x[2],
                               .ignore_index = 2,
                               .label_smoothing = 0.1});
       },
       summed},
      {"nll_loss",
       floats,
       {{{n, 4}}, {{n}, Fill::index, i64, 4}, {{4}, Fill::positive}},
       [](const Tensors& x) { return nll_loss(x[0], x[1], {.weight = x[2]}); },
       summed,
       1},
      {"regression_losses",
       floats,
       {{{n}}, {{n}}},
       [](const Tensors& x) {
         return stack(
             {l1_loss(x[0], x[1]), huber_loss(x[0], x[1], 0.5), smooth_l1_loss(x[0], x[1], 2)});
       },
       summed,
       1},
      {"binary_losses",
       floats,
       {{{n}}, {{n}, Fill::positive}},
       [](const Tensors& x) {
         return stack({binary_cross_entropy_with_logits(x[0], x[1] / 4, {.pos_weight = x[1]}),
                       binary_cross_entropy(sigmoid(x[0]), x[1] / 4), kl_div(x[0], x[1])});
       },
       summed,
       1},
      {"margin_losses",
       floats,
       {{{n, 3}}, {{n, 3}}, {{n}, Fill::index, i64, 2}},
       [](const Tensors& x) {
         return stack({multi_margin_loss(x[0], x[2]), triplet_margin_loss(x[0], x[1], -x[0]),
                       cosine_embedding_loss(x[0], x[1], 2 * x[2] - 1),
                       margin_ranking_loss(sum(x[0], 1), sum(x[1], 1), 2 * x[2] - 1)});
       },
       summed,
       1},
  };
}

const Rows layer_rows(layer_cases);

}  // namespace
}  // namespace sinter::tests::cases
