#pragma once

#include <string>
#include <string_view>

/// The runtimes that were compiled with Sinter, and how a library gets one of its own.
namespace sinter::targets::aot {

/// Empty if the build left it out. cmake/runtimes.cmake writes the definition.
std::string_view compiled_runtime(std::string_view name);

/// What stands for the placeholder of `SINTER_RUNTIME_SYMBOL` in the library `library`.
std::string runtime_prefix(const std::string& library);

/// That runtime, with `prefix` for each placeholder. They are equally long, so the object's format
/// does not matter.
std::string runtime_object(std::string_view name, const std::string& prefix);

/// Makes a COFF object call `symbol` in place of Microsoft's `__chkstk`, which MinGW lacks.
void redirect_stack_probe(std::string& object, const std::string& symbol);

}  // namespace sinter::targets::aot
