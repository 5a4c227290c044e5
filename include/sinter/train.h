#pragma once

/// The trainer and checkpoints, with the modules, optimizers and data that they work on.

#include <sinter/compile.h>
#include <sinter/data.h>
#include <sinter/nn.h>
#include <sinter/optim.h>
#include <sinter/train/checkpoint.h>
#include <sinter/train/events.h>
#include <sinter/train/metrics.h>
#include <sinter/train/trainer.h>
