#pragma once

/// Every operation on tensors. Operations record their work and return at once; a wrong shape or
/// dtype throws `Error` at the call. docs/operations.md gives the dtype and numeric rules.

#include <sinter/ops/axes.h>
#include <sinter/ops/convolution.h>
#include <sinter/ops/creation.h>
#include <sinter/ops/elementwise.h>
#include <sinter/ops/indexing.h>
#include <sinter/ops/linear_algebra.h>
#include <sinter/ops/manipulation.h>
#include <sinter/ops/nn.h>
#include <sinter/ops/operators.h>
#include <sinter/ops/random.h>
#include <sinter/ops/reductions.h>
