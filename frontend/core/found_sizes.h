#pragma once

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "frontend/core/lazy_node.h"

namespace sinter::frontend {

/// What a trace and its regions know of the sizes that values decide.
class FoundSizes {
 public:
  /// A new found symbol, named as close to `hint` as is free.
  Dim fresh(std::string_view hint, std::int64_t low = 0, std::int64_t high = Dim::unbounded);
  /// Keeps the names of the symbols in `shape` from being given again.
  void avoid(const Shape& shape);
  /// Equal for two tensors that are computed alike from the same values.
  Hash digest_of(const Tensor& tensor);

 private:
  std::set<std::string> names_;
  std::unordered_map<std::string, int> uses_;
  /// The handles keep the addresses from being used again.
  std::unordered_map<const LazyNode*, std::pair<Tensor, Hash>> digests_;
};

/// The integer `count`, of rank 0, as an extent of at most `most`. It is read now if it can be, and
/// is then not checked. Otherwise each run reads it.
Dim read_extent(const Tensor& count, const Dim& most = Dim::unbounded, std::string_view name = {});

/// Makes each run fail unless the two are equal. Outside a trace they must be the same.
void require_equal(const Dim& left, const Dim& right);

/// Lets a run tell the values of some of its found sizes, as one more output.
class ReportedSizes {
 public:
  /// Those in the shapes of its outputs. `graph` gains the output, if there are any.
  explicit ReportedSizes(ir::Graph& graph);
  static bool are_needed(const ir::Graph& graph);

  /// `bindings` and what `output` reports.
  ir::Bindings read(Device device, const ir::Storage& output, ir::Bindings bindings) const;

 private:
  std::vector<Dim> sizes_;
};

}  // namespace sinter::frontend
