#pragma once

/// Every operation on tensors. Operations record their work and return at once; a wrong shape or
/// dtype throws `Error` at the call. docs/operations.md gives the dtype and numeric rules.

#include <sinter/ops/activations.h>
#include <sinter/ops/axes.h>
#include <sinter/ops/complex.h>
#include <sinter/ops/convolution.h>
#include <sinter/ops/creation.h>
#include <sinter/ops/cumulative.h>
#include <sinter/ops/detection.h>
#include <sinter/ops/dtypes.h>
#include <sinter/ops/elementwise.h>
#include <sinter/ops/gamma.h>
#include <sinter/ops/indexing.h>
#include <sinter/ops/linear_algebra.h>
#include <sinter/ops/manipulation.h>
#include <sinter/ops/nn.h>
#include <sinter/ops/operators.h>
#include <sinter/ops/products.h>
#include <sinter/ops/random.h>
#include <sinter/ops/reductions.h>
#include <sinter/ops/resampling.h>
#include <sinter/ops/searching.h>
#include <sinter/ops/sorting.h>
#include <sinter/ops/statistics.h>
