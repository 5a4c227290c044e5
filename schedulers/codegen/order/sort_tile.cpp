#include "schedulers/codegen/order/sort_tile.h"

namespace sinter::codegen::gpu {
namespace {

Keyed either(const Value& condition, const Keyed& then, const Keyed& otherwise) {
  return {select(condition, then.word, otherwise.word), select(condition, then.key, otherwise.key)};
}

}  // namespace

Keyed SortTile::keyed(const Value& word) const {
  return {word,
          sort_.gives_positions() ? convert(word >> 32, sort_.bits_type) : sort_.key_of(word)};
}

Value SortTile::word_for(const Value& bits, const Value& place) const {
  return sort_.gives_positions() ? sort_.word_of(sort_.key_of(bits), place) : bits;
}

void SortTile::across(const std::function<void(const Value&)>& body) const {
  for (int turn = 0; turn < share_; ++turn)
    body(narrow_index(thread_.index) + turn * thread_.count);
}

void SortTile::fill(const std::function<Value(const Value&)>& word_at) const {
  std::vector<Value> loaded;
  across([&](const Value& position) { loaded.push_back(word_at(position)); });
  auto next = loaded.begin();
  across([&](const Value& position) { words_.set(position, *next++); });
  barrier(sort_.code);
}

// Only exchanges of neighbours keep equal keys in order.
void SortTile::sort_own() const {
  std::vector<Keyed> own;
  own.reserve(share_);
  for (int i = 0; i < share_; ++i) own.push_back(keyed(words_.get(own_ + i)));
  for (int round = 0; round < share_; ++round) {
    for (int i = round % 2; i + 1 < share_; i += 2) {
      const Value is_reversed = own[i + 1].key < own[i].key;
      const Keyed low = either(is_reversed, own[i + 1], own[i]);
      own[i + 1] = either(is_reversed, own[i], own[i + 1]);
      own[i] = low;
    }
  }
  for (int i = 0; i < share_; ++i) words_.set(own_ + i, own[i].word);
  barrier(sort_.code);
}

void SortTile::merge(RunPair pair, const Value& done, const Value& steps) const {
  pair.key_at = [&](const Value& position) { return keyed(words_.get(position)).key; };
  const Value taken = pair.split(done, steps);
  const Value left_end = pair.left + pair.left_length;
  const Value right_end = pair.right + pair.right_length;
  Value i = pair.left + taken;
  Value j = pair.right + done - taken;
  Keyed a = keyed(words_.get(i));
  Keyed b = keyed(words_.get(j));
  std::vector<Value> merged;
  for (int step = 0; step < share_; ++step) {
    const Value is_left = (j >= right_end) | ((i < left_end) & (a.key <= b.key));
    merged.push_back(select(is_left, a.word, b.word));
    const Value position = select(is_left, i, j) + 1;
    const Keyed next = keyed(words_.get(position));
    i = select(is_left, position, i);
    j = select(is_left, j, position);
    a = either(is_left, next, a);
    b = either(is_left, b, next);
  }
  barrier(sort_.code);
  for (int step = 0; step < share_; ++step) words_.set(own_ + step, merged[step]);
  barrier(sort_.code);
}

void SortTile::write(const Value& reader, const std::function<Target(const Value&)>& target) const {
  Code& code = sort_.code;
  for (const bool is_last : {false, true}) {
    code.when(is_last ? equal(reader, sort_.passes) : reader < sort_.passes, [&] {
      across([&](const Value& position) {
        const auto [row, place, exists] = target(position);
        const Value word = words_.get(position);
        if (!is_last)
          return code.store(sort_.work, sort_.work_row(row, reader) + place, word, exists);
        code.store(sort_.result, row * sort_.count + place,
                   sort_.gives_positions() ? word & UINT32_MAX : word,
                   exists & (place < sort_.count));
      });
    });
  }
}

}  // namespace sinter::codegen::gpu
