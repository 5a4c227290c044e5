// Loads a module, calls it and unloads it, several times over: plugin_host MODULE

#include <dlfcn.h>

#include <cstdio>
#include <thread>

namespace {

void use_once(const char* path, float value) {
  void* module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (module == nullptr) {
    std::puts(dlerror());
    return;
  }
  const double sum = reinterpret_cast<double (*)(float)>(dlsym(module, "sum_of_squares"))(value);
  dlclose(module);
  const bool is_gone = dlopen(path, RTLD_NOW | RTLD_NOLOAD) == nullptr;
  std::printf("%.0f, %s\n", sum, is_gone ? "unloaded" : "still loaded");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  // The thread that first loads the library ends before the program does.
  std::thread(use_once, argv[1], 1).join();
  use_once(argv[1], 2);
  use_once(argv[1], 4);
}
