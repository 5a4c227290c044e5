#pragma once

/// Modules and layers. Their parameters have PyTorch's names, layouts and first distributions, and
/// start as f32 on the default device.

#include <sinter/error.h>
#include <sinter/nn/activations.h>
#include <sinter/nn/attention.h>
#include <sinter/nn/convolution.h>
#include <sinter/nn/graph_module.h>
#include <sinter/nn/init.h>
#include <sinter/nn/kv_cache.h>
#include <sinter/nn/linear.h>
#include <sinter/nn/module.h>
#include <sinter/nn/normalization.h>
#include <sinter/nn/positions.h>
#include <sinter/nn/quantize.h>
#include <sinter/nn/recurrent.h>
#include <sinter/nn/resampling.h>
#include <sinter/nn/selector.h>
#include <sinter/nn/sequential.h>
#include <sinter/nn/transformer.h>
#include <sinter/nn/weights.h>
