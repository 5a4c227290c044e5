#include "graph/support/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "graph/support/fail.h"

namespace sinter {

std::string to_string(const Hash& hash) {
  return text("{:016x}{:016x}", hash.high, hash.low);
}

Hash hash_bytes(std::string_view bytes) {
  const XXH128_hash_t digest = XXH3_128bits(bytes.data(), bytes.size());
  return {digest.high64, digest.low64};
}

}  // namespace sinter
