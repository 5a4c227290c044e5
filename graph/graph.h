#pragma once

#include <sinter/source_location.h>

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "graph/storage.h"

namespace sinter::ir {

using NodeId = std::uint32_t;
inline constexpr NodeId no_node = ~NodeId{0};

/// Where a node came from. Passes hand it on to the nodes that they derive. Its strings are
/// literals or interned.
struct Origin {
  SourceLocation location;
  const char* function = "";  ///< What the user called, such as "softmax".
  const char* scope = "";     ///< Such as "block3/attention".
  NodeId traced = no_node;   ///< While a plan is built: whom to blame, as bad_index.h numbers them.
  bool is_backward = false;  ///< Reverse mode made it, or runs it again.
  std::uint8_t lane_axes = 0;  ///< How many axes `vmap` has put before those that the user sees.
};

/// The origin of a node in a body: its `own`, and for what that lacks, that of the body's `caller`.
Origin origin_within(const Origin& own, const Origin& caller);

struct Node {
  Op op = Op::literal;
  TensorType type;
  std::vector<NodeId> operands;
  Attributes attributes;
  Origin origin;

  template <class T>
  const T& get() const {
    return std::get<T>(attributes);
  }
};

enum class InputKind : std::uint8_t {
  argument,   ///< A tensor given at each call.
  scalar,     ///< A value of rank 0 given at each call from the host, whatever the device.
  constant,   ///< A tensor stored with the graph.
  parameter,  ///< A stored tensor that has a name, and that training may replace.
  state,      ///< A tensor that one of the outputs replaces after each call.
};

struct Input {
  std::string name;
  InputKind kind = InputKind::argument;
  NodeId node = no_node;
  /// The stored value of a constant or parameter, or the initial value of state. Passes and plans
  /// never look at it.
  StoragePtr value;
};

/// The input through which a graph receives the position of the generator of random numbers.
inline constexpr std::string_view generator_input_name = "random_position";

struct Output {
  std::string name;
  NodeId node = no_node;
  /// The state input that this output replaces, if any. Both have one type.
  std::optional<int> replaces;
};

/// The hash of a graph that no longer changes, once it is worked out. A copy starts without it.
class KeptHash {
 public:
  KeptHash() = default;
  KeptHash(const KeptHash& /*other*/) noexcept {}
  KeptHash& operator=(const KeptHash& /*other*/) noexcept {
    is_known_ = false;
    return *this;
  }

  /// `graph` holds this. Safe to call from many threads.
  Hash of(const Graph& graph) const;

 private:
  mutable std::atomic<bool> is_known_ = false;
  mutable std::atomic<std::uint64_t> high_ = 0;
  mutable std::atomic<std::uint64_t> low_ = 0;
};

/// A pure function over tensors. Operands come before their users, so passes are loops.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  KeptHash kept_hash = {};

  const Node& operator[](NodeId id) const { return nodes[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }

  /// Appends a node and works out its type. Throws if the operands do not fit the op.
  NodeId add(Op op, std::vector<NodeId> operands, Attributes attributes = {},
             const Origin& origin = {});
  NodeId add_input(std::string name, InputKind kind, TensorType type, StoragePtr value = nullptr,
                   const Origin& origin = {});
  void add_output(std::string name, NodeId node, std::optional<int> replaces = std::nullopt);
};

/// Covers all that decides what a graph computes from its inputs: no names, origins or stored
/// values.
void hash_into(Hasher& hasher, const Graph& graph);

/// Of the origins of its nodes, and of those in the bodies of its control ops.
Hash hash_of_origins(const Graph& graph);

/// Every symbol in the graph, in order of first use.
std::vector<Dim> symbols_of(const Graph& graph);
std::vector<Dim> symbols_of(const Node& node);

/// Such as "take at model.cpp:12", for messages.
std::string describe(const Node& node);

}  // namespace sinter::ir
