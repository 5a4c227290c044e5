#include "schedulers/codegen/spirv/memory.h"

namespace sinter::codegen::spirv {
namespace {

using Halide::Type;
using Halide::UInt;

constexpr int widest_piece = 16;

int bytes_of(Type type) {
  return type.bytes() * type.lanes();
}

}  // namespace

Memories::Piece Memories::device_piece(Id address, int bytes) {
  const int words = std::max(bytes / 4, 1);
  const Id type = module_.vector(module_.integer(8 * std::min(bytes, 4)), words);
  const Id pointer =
      module_.add(spv::OpConvertUToPtr,
                  module_.pointer(spv::StorageClassPhysicalStorageBuffer, type), {address});
  return {pointer, type, words, {spv::MemoryAccessAlignedMask, static_cast<Word>(bytes)}};
}

Memories::Piece Memories::shared_piece(Id word, int words) {
  const Id u32 = module_.integer(32);
  const int width = has_shared_vectors_ ? 4 : 1;
  if (shared_ == 0) {
    shared_ = module_.global(
        spv::StorageClassWorkgroup,
        module_.type(spv::OpTypeArray,
                     {module_.vector(u32, width), module_.word(shared_bytes_ / 4 / width)}));
  }
  Words chain{shared_, word};
  if (has_shared_vectors_) {
    chain[1] = module_.add(spv::OpShiftRightLogical, u32, {word, module_.word(2)});
    if (words == 1) chain.push_back(module_.add(spv::OpBitwiseAnd, u32, {word, module_.word(3)}));
  }
  const Id type = module_.vector(u32, words);
  return {module_.add(spv::OpAccessChain, module_.pointer(spv::StorageClassWorkgroup, type), chain),
          type,
          words,
          {}};
}

std::vector<Memories::Piece> Memories::pieces_of(const Place& place, Type type) {
  const int bytes = bytes_of(type);
  const bool is_shared = place.address == 0;
  if (is_shared && type.bits() < 32) throw std::logic_error("shared memory holds whole words");
  const bool moves_whole = !is_shared || (has_shared_vectors_ && bytes >= widest_piece);
  const int piece_bytes = moves_whole ? std::min(bytes, widest_piece) : 4;
  // Shared memory is counted in words, and device memory in bytes.
  const Type counter = UInt(is_shared ? 32 : 64);
  const int unit = is_shared ? 4 : 1;
  const auto with = [&](spv::Op op, Id value, int number) {
    return scalars_.on_integers(op, counter, value, scalars_.constant(counter, number));
  };
  Id start =
      with(spv::OpIMul, scalars_.convert(UInt(64), counter, place.index), type.bytes() / unit);
  if (!is_shared) start = scalars_.on_integers(spv::OpIAdd, counter, place.address, start);
  std::vector<Piece> pieces;
  for (int offset = 0; offset < bytes; offset += piece_bytes) {
    const Id at = offset == 0 ? start : with(spv::OpIAdd, start, offset / unit);
    pieces.push_back(is_shared ? shared_piece(at, piece_bytes / 4) : device_piece(at, piece_bytes));
  }
  return pieces;
}

Words Memories::load(const Place& place, Type type) {
  const Id u32 = module_.integer(32);
  Words words;
  for (const Piece& piece : pieces_of(place, type)) {
    Words operands{piece.pointer};
    operands.insert(operands.end(), piece.access.begin(), piece.access.end());
    const Id loaded = module_.add(spv::OpLoad, piece.type, operands);
    if (piece.words == 1) {
      words.push_back(piece.type == u32 ? loaded : module_.add(spv::OpUConvert, u32, {loaded}));
      continue;
    }
    for (int i = 0; i < piece.words; ++i)
      words.push_back(module_.add(spv::OpCompositeExtract, u32, {loaded, static_cast<Word>(i)}));
  }
  const Type element = type.element_of();
  Words lanes;
  for (int bit = 0; bit < 8 * bytes_of(type); bit += type.bits()) {
    const Id word = words[bit / 32];
    if (type.bits() == 64) {
      const Id pair = module_.add(spv::OpCompositeConstruct, module_.vector(u32, 2),
                                  {word, words[bit / 32 + 1]});
      lanes.push_back(module_.add(spv::OpBitcast, scalars_.type_of(element), {pair}));
    } else {
      const Id low = bit % 32 == 0 ? word
                                   : module_.add(spv::OpShiftRightLogical, u32,
                                                 {word, module_.word(bit % 32)});
      lanes.push_back(scalars_.reinterpret(UInt(32), element, low));
    }
  }
  return lanes;
}

Id Memories::update(const Place& place, spv::Op op, Id value) {
  const Piece word = pieces_of(place, UInt(32))[0];
  const Id scope = module_.word(place.address == 0 ? spv::ScopeWorkgroup : spv::ScopeDevice);
  return module_.add(op, word.type,
                     {word.pointer, scope, module_.word(spv::MemorySemanticsMaskNone), value});
}

void Memories::store(const Place& place, Type type, const Words& lanes) {
  const Id u32 = module_.integer(32);
  Words words;
  for (int bit = 0; const Id lane : lanes) {
    if (type.bits() == 64) {
      const Id pair = module_.add(spv::OpBitcast, module_.vector(u32, 2), {lane});
      for (const Word half : {0, 1})
        words.push_back(module_.add(spv::OpCompositeExtract, u32, {pair, half}));
    } else if (bit % 32 == 0) {
      words.push_back(scalars_.reinterpret(type.element_of(), UInt(32), lane));
    } else {
      words.back() =
          module_.add(spv::OpBitFieldInsert, u32,
                      {words.back(), lane, module_.word(bit % 32), module_.word(type.bits())});
    }
    bit += type.bits();
  }
  auto next = words.begin();
  for (const Piece& piece : pieces_of(place, type)) {
    Words operands{piece.pointer, *next};
    if (piece.type != u32) {
      operands[1] = module_.add(piece.words == 1 ? spv::OpUConvert : spv::OpCompositeConstruct,
                                piece.type, {next, next + piece.words});
    }
    operands.insert(operands.end(), piece.access.begin(), piece.access.end());
    module_.run(spv::OpStore, operands);
    next += piece.words;
  }
}

}  // namespace sinter::codegen::spirv
