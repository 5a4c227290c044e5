#include "tests/fuzz/harness.h"

#include <fcntl.h>
#include <sinter/error.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <stdexcept>
#include <utility>

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace sinter::fuzz {
namespace {

const Target& chosen_target() {
  static const Target chosen = [] {
    const char* name = std::getenv("FUZZ_TARGET");
    for (const Target& target : targets()) {
      if (name != nullptr && target.name == name) return target;
    }
    throw std::invalid_argument("FUZZ_TARGET names none of this program's targets");
  }();
  return chosen;
}

}  // namespace

std::int64_t awkward_integer(Random& random) {
  if (random() % 3 != 0) return static_cast<std::int64_t>(random() % 12) - 3;
  constexpr std::array widths{4, 8, 16, 31, 32, 40, 62, 63};
  const std::uint64_t edge = (std::uint64_t{1} << widths[random() % widths.size()]) - random() % 2;
  return static_cast<std::int64_t>(random() % 4 == 0 ? -edge : edge);
}

std::string mutated_bytes(std::string bytes) {
  const std::size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

}  // namespace sinter::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const sinter::fuzz::Target& target = sinter::fuzz::chosen_target();
  // Written in place, since making a new file would take most of the time.
  static const int file = open(target.file, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (std::cmp_not_equal(pwrite(file, data, size, 0), size) || ftruncate(file, size) != 0)
    throw std::runtime_error("cannot write the input");
  try {
    target.read(target.file);
  } catch (const sinter::Error& error) {
    // Not `find`, whose comparisons would teach libFuzzer to put these words into a name.
    constexpr std::string_view internal = "a bug in Sinter";
    if (!std::ranges::search(std::string_view(error.what()), internal).empty()) throw;
  }
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(char* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  sinter::fuzz::Random random(seed);
  const sinter::fuzz::Mutator mutate = sinter::fuzz::chosen_target().mutate;
  if (mutate != nullptr && random() % 5 != 0) {
    const std::optional<std::string> changed = mutate({data, size}, random);
    if (changed && changed->size() <= most) return changed->copy(data, most);
  }
  return LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(data), size, most);
}
