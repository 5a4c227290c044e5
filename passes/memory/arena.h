#pragma once

#include <sinter/dim.h>

#include <vector>

namespace sinter::passes {

inline constexpr int arena_alignment = 256;

/// Memory that is in use from one step through another.
struct Lifetime {
  Dim bytes;
  int first_step = 0;
  int last_step = 0;
};

struct ArenaLayout {
  std::vector<Dim> offsets;
  Dim bytes;
};

/// Packs blocks so that those in use at the same time never overlap, whatever values symbols take.
ArenaLayout lay_out_arena(const std::vector<Lifetime>& blocks);

}  // namespace sinter::passes
