#pragma once

// Apart from context.h, so that a build without the toolkit can declare it too.
namespace sinter::targets::cuda {

/// Starts the driver. Throws if there is none, or it finds no GPU.
int count_devices();

/// Has its GPU use the caller's `CUcontext`. Throws if that GPU has another context already.
void adopt_context(void* context);

}  // namespace sinter::targets::cuda
