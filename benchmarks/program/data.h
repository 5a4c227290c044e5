#pragma once

#include <sinter/sinter.h>

#include <cstdint>
#include <string>
#include <vector>

#include "examples/gpt2/model.h"

/// The same inputs and samples as benchmarks/peers/serve.py gives the peers.
namespace bench {

namespace sn = sinter;

/// Evaluated f32 values in [low, low + span), each made from `bits` random bits.
sn::Tensor uniform(const sn::Shape& shape, std::uint32_t seed, double low, double span,
                   int bits = 16);
/// The same from 16 bits, or its integer parts, made without a kernel, which would load the
/// compiler early.
sn::Tensor host_uniform(const sn::Shape& shape, std::uint32_t seed, double low, double span,
                        sn::DType dtype);
std::uint32_t seed_of(const std::string& name);
gpt2::Model seeded_gpt2(sn::DType dtype);
std::vector<double> samples_of(const sn::Tensor& output);

}  // namespace bench
