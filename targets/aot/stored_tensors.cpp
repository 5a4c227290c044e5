#include "targets/aot/stored_tensors.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "graph/io/stored_tensor.h"
#include "graph/liveness.h"
#include "graph/support/fail.h"

namespace sinter::targets::aot {
namespace {

using ir::InputKind;

std::string_view bytes_of(const ir::StoragePtr& value, const ir::TensorType& type) {
  return ir::StoredTensor{type, value}.bytes();
}

/// An empty tensor takes room too, because a kernel may read its first element.
std::int64_t room_for(std::size_t bytes) {
  return aligned(std::max<std::int64_t>(static_cast<std::int64_t>(bytes), 1), tensor_alignment);
}

class Layout {
 public:
  explicit Layout(std::vector<Entry>& entries) : entries_(entries) {}

  StoredTensors make() {
    stored_.state_bytes = tensor_alignment;
    for (Entry& entry : entries_) {
      entry.places.resize(entry.graph.inputs.size());
      for (int i = 0; i < std::ssize(entry.places); ++i) {
        if (entry.graph.inputs[i].kind == InputKind::state) entry.places[i] = place_state(entry, i);
      }
    }
    stored_.state_layout = hash_bytes(description_);
    stored_.shared_bytes = room_for(sizeof(WeightsHeader) + 8 * stored_.state.size());
    for (Entry& entry : entries_) place_weights(entry);
    stored_.header.layout = hash_bytes(description_);
    write_weights();
    return std::move(stored_);
  }

 private:
  struct Weight {
    std::string name;
    std::string_view bytes;
    std::int64_t offset = 0;
    const Entry* last_user = nullptr;
  };

  Place place_state(const Entry& entry, int index) {
    const ir::Input& input = entry.graph.inputs[index];
    const ir::TensorType& type = entry.input_type(index);
    const std::string_view initial = bytes_of(input.value, type);
    const auto [found, is_new] = state_numbers_.try_emplace(input.name, stored_.state.size());
    if (is_new) {
      stored_.state.push_back({input.name, type, stored_.state_bytes, input.value});
      stored_.state_bytes += room_for(initial.size());
      description_ += text("state {} {}\n", input.name, type);
    }
    const StateTensor& shared = stored_.state[found->second];
    if (shared.type != type) {
      fail("the state {} is {} in {}, but {} in an earlier entry point", input.name, type,
           entry.name, shared.type);
    }
    // Any position is a good start for the generator, which moves on between traces.
    if (input.name != ir::generator_input_name && bytes_of(shared.initial, type) != initial) {
      fail("the state {} starts with other values in {} than in an earlier entry point", input.name,
           entry.name);
    }
    return {Place::Block::state, shared.offset};
  }

  /// Tensors of one entry that are merely equal, such as biases before training, stay apart, or a
  /// file with other values would not fit.
  Weight& find_or_add(const Entry& entry, const std::string& name, std::string_view bytes) {
    std::vector<std::size_t>& equals = by_contents_[hash_bytes(bytes)];
    Weight* best = nullptr;
    for (const std::size_t number : equals) {
      Weight& weight = weights_[number];
      if (weight.last_user == &entry) continue;
      if (best == nullptr || (weight.name == name && best->name != name)) best = &weight;
    }
    if (best != nullptr) return *best;
    equals.push_back(weights_.size());
    weights_.push_back({name, bytes, stored_.shared_bytes});
    stored_.shared_bytes += room_for(bytes.size());
    return weights_.back();
  }

  void place_weights(Entry& entry) {
    const std::vector<ir::NodeId> last_use = ir::last_uses(entry.graph);
    description_ += text("entry {}\n", entry.preparation);
    for (int i = 0; i < std::ssize(entry.places); ++i) {
      const ir::Input& input = entry.graph.inputs[i];
      const bool is_weight =
          input.kind == InputKind::constant || input.kind == InputKind::parameter;
      if (!is_weight || last_use[input.node] == ir::no_node) continue;
      const std::string name = input.kind == InputKind::parameter ? input.name : "";
      const std::string_view bytes = bytes_of(input.value, entry.input_type(i));
      const auto [same, is_new] = by_address_.try_emplace({bytes.data(), bytes.size()});
      if (is_new) same->second = &find_or_add(entry, name, bytes) - weights_.data();
      Weight& weight = weights_[same->second];
      weight.last_user = &entry;
      entry.places[i] = {Place::Block::weights, weight.offset};
      description_ += text("weight {} {} {}\n", name, entry.input_type(i), weight.offset);
    }
  }

  void write_weights() {
    std::string offsets;
    std::int64_t end = stored_.shared_bytes;
    for (const StateTensor& tensor : stored_.state) {
      const std::string_view bytes = bytes_of(tensor.initial, tensor.type);
      const bool is_zero = bytes.find_first_not_of('\0') == std::string_view::npos;
      append(offsets, is_zero ? 0 : end);
      if (is_zero) continue;
      weights_.push_back({tensor.name, bytes, end});
      end += room_for(bytes.size());
    }
    stored_.header.bytes = end;
    std::string header;
    append(header, stored_.header);
    stored_.weights.add(header + offsets);
    for (const Weight& weight : weights_) {
      stored_.weights.pad_to(weight.offset);
      stored_.weights.borrow(weight.bytes);
    }
    stored_.weights.pad_to(end);
  }

  std::vector<Entry>& entries_;
  StoredTensors stored_;
  /// What the digests are made from.
  std::string description_;
  std::map<std::string, std::size_t> state_numbers_;
  std::vector<Weight> weights_;
  std::map<std::pair<const char*, std::size_t>, std::size_t> by_address_;
  std::unordered_map<Hash, std::vector<std::size_t>> by_contents_;
};

}  // namespace

StoredTensors lay_out_stored_tensors(std::vector<Entry>& entries) {
  return Layout(entries).make();
}

}  // namespace sinter::targets::aot
