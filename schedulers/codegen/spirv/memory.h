#pragma once

#include "schedulers/codegen/spirv/scalars.h"

namespace sinter::codegen::spirv {

/// Loads and stores. A vector is neighbouring elements from `index` on, aligned to its size or to
/// 16 bytes. It moves as 32-bit words, four at a time.
class Memories {
 public:
  /// Where a buffer is: at a device address, or else in the block's shared memory, which holds
  /// only types of 32 and 64 bits.
  struct Place {
    Id address = 0;
    Id index = 0;
  };

  /// With `has_shared_vectors`, shared memory is declared so that four words move at once.
  Memories(Module& module, int shared_bytes, bool has_shared_vectors)
      : module_(module),
        scalars_(module),
        shared_bytes_(shared_bytes),
        has_shared_vectors_(has_shared_vectors) {}

  Words load(const Place& place, Halide::Type type);
  void store(const Place& place, Halide::Type type, const Words& lanes);
  /// An atomic operation on a word, which gives what that was.
  Id update(const Place& place, spv::Op op, Id value);

 private:
  /// A pointer to `words` words, or to one narrower value, and how it is accessed.
  struct Piece {
    Id pointer = 0;
    Id type = 0;
    int words = 1;
    Words access;
  };

  std::vector<Piece> pieces_of(const Place& place, Halide::Type type);
  Piece device_piece(Id address, int bytes);
  Piece shared_piece(Id word, int words);

  Module& module_;
  Scalars scalars_;
  int shared_bytes_;
  bool has_shared_vectors_;
  Id shared_ = 0;
};

}  // namespace sinter::codegen::spirv
