#pragma once

// Apart from context.h, so that a build without the toolkit can declare it too.
namespace sinter::targets::cuda {

/// Starts the driver. Throws if there is none, or it finds no GPU.
int count_devices();

}  // namespace sinter::targets::cuda
