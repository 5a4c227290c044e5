#pragma once

#include <sinter/sinter.h>

#include <iostream>

// What the manual's code takes as given. A page's own namespace holds what means something else
// there. Nothing is defined, since the code is only compiled.
namespace sn = sinter;
namespace nn = sinter::nn;
namespace optim = sinter::optim;

struct Mlp : nn::Module<Mlp> {
  void visit_state(sn::StateVisitor& visit);
  sn::Tensor forward(const sn::Tensor& x) const;
};
using Model = Mlp;

extern sn::Tensor b, first, i, ids, image, images, inputs, k, labels, mask, q, v, w, weight, x, xs,
    y, ys, z;
extern std::vector<sn::Tensor> gradients, samples, weights;
extern sn::Graph decode, graph, prefill;
extern Mlp model;
extern nn::TransformerEncoder stack;
extern optim::Optimizer optimizer;
extern sn::data::Dataset dataset;
extern sn::data::Loader loader, test, training, validation;
extern sn::data::Batch batch;
extern sn::Backward backward;

sn::Tensor f(const sn::Tensor& x);
sn::Tensor loss(const Mlp& mlp, const sn::Tensor& x, const sn::Tensor& y);
sn::Tensor step(const sn::Tensor& x, const sn::Tensor& y);
sn::Tensor step(const sn::data::Batch& batch);
sn::Tensor train_step(const sn::Tensor& x, const sn::Tensor& y);

namespace distributed_page {
std::vector<sn::Tensor> make_weights();
sn::Tensor loss(const std::vector<sn::Tensor>& weights, const sn::Tensor& x, const sn::Tensor& y);
}  // namespace distributed_page
