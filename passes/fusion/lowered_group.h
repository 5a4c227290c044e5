#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "passes/fusion/kernel.h"

namespace sinter::passes {

/// The value of input `index` of the graph, which is of kind `scalar`.
struct ScalarInput {
  int index = 0;
};

/// A Dim is passed as an i64.
using ScalarArgument = std::variant<Dim, ir::Scalar, ScalarInput>;

/// A kernel, and what its arguments are in one graph.
struct LoweredGroup {
  struct Buffer {
    ir::NodeId node = ir::no_node;  ///< `no_node` for the status word and the report.
    bool is_read = false;
    bool is_written = false;
    bool is_report = false;
    Dim elements = 0;
  };
  Kernel kernel;
  std::vector<Buffer> buffers;
  std::vector<ScalarArgument> scalars;
  /// Every node that the kernel computes, in order.
  std::vector<ir::NodeId> nodes;
  /// For a matrix product: how many of the last outer axes its rows and its columns are.
  int row_loops = 0;
  int column_loops = 0;

  /// A scalar that holds a size: an extent, a stride or an offset.
  const Dim& dim(int scalar) const { return std::get<Dim>(scalars[scalar]); }
  /// The product of the extents of the axes from `begin` up to `end`.
  Dim points(int begin, int end) const;
  Dim stride_along(const Address& address, int axis) const;
  int add_scalar(const ScalarArgument& argument, DType dtype = i64);

  /// True if each element of buffer `read` is loaded only by the step that stores the same element
  /// of buffer `written`, so that the two may be the same memory.
  bool can_overwrite(int read, int written) const;
  /// Makes the loads of `read` go to `written`, so that the compiler knows them to be the same
  /// memory. Later buffers move down by one.
  void overwrite(int read, int written);
};

/// Why nodes cannot share a kernel, in words for users.
struct Refusal {
  std::string reason;
};

}  // namespace sinter::passes
