#pragma once

/// Datasets, their sources, and the loader that makes batches of them.

#include <sinter/data/augment.h>
#include <sinter/data/dataset.h>
#include <sinter/data/images.h>
#include <sinter/data/loader.h>
#include <sinter/data/sources.h>
#include <sinter/data/tables.h>
