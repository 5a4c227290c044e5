#include "schedulers/codegen/order/network.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace sinter::codegen {
namespace {

/// Keeps track of which wire of a network each lane holds. Every comparison is of two whole
/// vectors, so lanes are moved between pairs of vectors as needed, and only put in order at the
/// end.
///
/// The wires of any vector are those of any other with the same bits flipped, which each move keeps
/// so.
class Network {
 public:
  /// With `is_across`, neighbouring wires start in the same lane of neighbouring vectors.
  Network(std::vector<Value> vectors, bool is_across)
      : vectors_(std::move(vectors)), lanes_(vectors_[0].lanes()), wires_(vectors_.size()) {
    const auto count = static_cast<int>(vectors_.size());
    for (int vector = 0; vector < count; ++vector) {
      for (int lane = 0; lane < lanes_; ++lane)
        wires_[vector].push_back(is_across ? lane * count + vector : vector * lanes_ + lane);
    }
  }

  int size() const { return lanes_ * static_cast<int>(vectors_.size()); }

  /// Orders each two wires whose numbers differ by the bits of `distance`.
  void compare(int distance) {
    const int upper = static_cast<int>(std::bit_floor(static_cast<unsigned>(distance)));
    // What was compared last is needed latest, so that is what goes into the lanes.
    for_each_pair(is_between_vectors(distance) ? distance : last_distance_, [&](int a, int b) {
      std::vector<int> lows = wires_without(upper, a, b);
      std::vector<int> highs = lows;
      for (int& wire : highs) wire ^= distance;
      move(a, b, std::move(lows), std::move(highs));
      const Value low = min(vectors_[a], vectors_[b]);
      vectors_[b] = max(vectors_[a], vectors_[b]);
      vectors_[a] = low;
    });
    last_distance_ = distance;
  }

  /// The halving steps that end a merge of `span` wires.
  void finish_merge(int span) {
    for (int distance = span / 2; distance > 0; distance /= 2) compare(distance);
  }

  std::vector<Value> in_order() {
    for (int wanted = 1; wanted < lanes_; wanted *= 2) {
      if (!is_between_vectors(wanted)) continue;
      int varying = 0;
      for (const int wire : wires_[0]) varying |= wire ^ wires_[0][0];
      const int unwanted = static_cast<int>(std::bit_floor(static_cast<unsigned>(varying)));
      for_each_pair(wanted, [&](int a, int b) {
        move(a, b, wires_without(unwanted, a, b), wires_without(unwanted, a, b, unwanted));
      });
    }
    std::vector<Value> ordered;
    for (int first = 0; first < size(); first += lanes_) {
      std::vector<int> wires(lanes_);
      std::iota(wires.begin(), wires.end(), first);
      ordered.push_back(gathered(wires, holder_of(first), holder_of(first)));
    }
    return ordered;
  }

 private:
  int holder_of(int wire) const {
    const auto holds = [&](const std::vector<int>& own) {
      return std::ranges::count(own, wire) > 0;
    };
    return static_cast<int>(std::ranges::find_if(wires_, holds) - wires_.begin());
  }
  bool is_between_vectors(int distance) const { return holder_of(wires_[0][0] ^ distance) != 0; }

  void for_each_pair(int distance, const std::function<void(int, int)>& body) const {
    std::vector<std::pair<int, int>> pairs;
    for (int a = 0; a < std::ssize(wires_); ++a) {
      if (const int b = holder_of(wires_[a][0] ^ distance); a < b) pairs.emplace_back(a, b);
    }
    for (const auto& [a, b] : pairs) body(a, b);
  }

  /// The wires of both vectors that lack `bit`, once `flipped` is flipped. Those that are a vector
  /// already stay as they lie.
  std::vector<int> wires_without(int bit, int a, int b, int flipped = 0) const {
    const auto lacks = [&](int wire) { return ((wire ^ flipped) & bit) == 0; };
    std::vector<int> found;
    for (const int vector : {a, b}) {
      if (std::ranges::all_of(wires_[vector], lacks)) return wires_[vector];
      std::ranges::copy_if(wires_[vector], std::back_inserter(found), lacks);
    }
    std::ranges::sort(found);
    return found;
  }

  Value gathered(const std::vector<int>& wanted, int a, int b) const {
    for (const int vector : {a, b}) {
      if (wanted == wires_[vector]) return vectors_[vector];
    }
    std::vector<int> held = wires_[a];
    held.insert(held.end(), wires_[b].begin(), wires_[b].end());
    std::vector<int> lanes;
    lanes.reserve(wanted.size());
    for (const int wire : wanted)
      lanes.push_back(static_cast<int>(std::ranges::find(held, wire) - held.begin()));
    return shuffle({vectors_[a], vectors_[b]}, lanes);
  }

  void move(int a, int b, std::vector<int> for_a, std::vector<int> for_b) {
    const Value first = gathered(for_a, a, b);
    vectors_[b] = gathered(for_b, a, b);
    vectors_[a] = first;
    wires_[a] = std::move(for_a);
    wires_[b] = std::move(for_b);
  }

  std::vector<Value> vectors_;
  int lanes_;
  std::vector<std::vector<int>> wires_;
  int last_distance_ = 0;
};

}  // namespace

std::vector<Value> sort_vectors(std::vector<Value> vectors) {
  Network network(std::move(vectors), /*is_across=*/true);
  for (int span = 2; span <= network.size(); span *= 2) {
    network.compare(span - 1);
    network.finish_merge(span / 2);
  }
  return network.in_order();
}

std::vector<Value> sort_bitonic_vectors(std::vector<Value> vectors) {
  Network network(std::move(vectors), /*is_across=*/false);
  network.finish_merge(network.size());
  return network.in_order();
}

}  // namespace sinter::codegen
