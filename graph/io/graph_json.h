#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

/// The file format that docs/graph-format.md describes: JSON, with the stored values in a
/// safetensors file beside it.
namespace sinter::ir {

inline constexpr const char* graph_format_name = "sinter-graph";
/// Rises when an older reader would misread a file; not for a key that it may ignore.
inline constexpr int graph_format_version = 2;

enum class Stage : std::uint8_t { traced, optimized, fused };
inline constexpr std::array stage_names{"traced", "optimized", "fused"};
inline constexpr std::array input_kind_names{"argument", "scalar", "constant", "parameter",
                                             "state"};

struct FusedGroup {
  std::vector<NodeId> nodes;
  std::vector<NodeId> reads;
  std::vector<NodeId> writes;
  std::string schedule;
  std::vector<std::pair<std::string, std::string>> parameters;
};

struct RefusedMerge {
  int first_group = 0;
  int second_group = 0;
  std::string reason;
};

/// What a file says about its graph. Of these, only the stage is read back.
struct GraphNotes {
  Stage stage = Stage::traced;
  std::string device;  ///< What a stage after `traced` was made for.
  std::vector<FusedGroup> groups;
  std::vector<RefusedMerge> refusals;
};

/// Stored values must be on the host. Whenever this fails or is interrupted, `path` still reads as
/// the old graph or as the new one.
void write_graph_json(const std::filesystem::path& path, const Graph& graph,
                      const GraphNotes& notes = {});

struct GraphFile {
  Graph graph;  ///< Verified, with a value on the host for each constant, parameter and state.
  Stage stage = Stage::traced;
};

/// With `maps`, the values stay in their file.
GraphFile read_graph_json(const std::filesystem::path& path, bool maps = false);

/// The same text for another process. It has no stored values: every tensor is given at each call.
std::string graph_to_text(const Graph& graph);
/// Verified. It reads no file.
Graph graph_from_text(std::string_view contents);

}  // namespace sinter::ir
