#include "targets/host/shared_library.h"

#include <dlfcn.h>

#include "graph/support/fail.h"

namespace sinter::targets {

SharedLibrary::SharedLibrary(const char* title, std::initializer_list<const char*> names)
    : title_(title) {
  std::string causes;
  for (const char* name : names) {
    handle_ = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    const char* cause = dlerror();
    causes += text("{}{}", causes.empty() ? "" : "; ", cause == nullptr ? name : cause);
  }
  fail("cannot load {} ({})", title, causes);
}

void* SharedLibrary::symbol(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail("{} is too old: it lacks {}", title_, name);
  return address;
}

void* SharedLibrary::variable(const char* name) const {
  void* global = dlsym(RTLD_DEFAULT, name);
  return global != nullptr ? global : symbol(name);
}

}  // namespace sinter::targets
