#pragma once

#include <optional>
#include <string>

#include "graph/support/hash.h"
#include "targets/host/shared_library.h"

/// The programs and shared libraries that make up this process, and which builds they are.
namespace sinter::targets {

/// The folder of the library or program that this code is part of.
std::string own_folder();
/// One of our optional modules. Throws if it is not there; `title` is for messages.
SharedLibrary open_own_module(const char* title, const std::string& file);
/// Tells its build from any other.
Hash own_build();

/// Of the loaded module that holds `address`, if the linker gave it a GNU build id.
std::optional<Hash> loaded_build(const void* address);
/// The same for a module that is not loaded. One without a build id is hashed whole.
Hash build_of_file(const std::string& path);

}  // namespace sinter::targets
