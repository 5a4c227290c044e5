#pragma once

#include <optional>
#include <vector>

#include "graph/found_sizes.h"
#include "targets/plan/plan.h"

namespace sinter::targets {

/// Follows, while steps are written, which found sizes have values by then, and says where memory
/// of such a size comes from.
class LateSizes {
 public:
  /// Throws if the device does not allocate, and `graph` has a size with no bound.
  LateSizes(const ir::Graph& graph, bool allocates);

  bool allocates() const { return !limits_; }
  /// How much to set aside before the run for `bytes`; nothing if it is to be allocated.
  std::optional<Dim> room_for(const Dim& bytes) const;
  Buffer new_block() { return {Buffer::Allocation::block, blocks_++, 0}; }

  bool is_known(const Dim& dim) const;
  void define(const std::vector<Dim>& sizes);
  /// Adds steps that give `sizes` their `values`. One that is known already must have its value.
  void assign(std::vector<Step>& steps, const std::vector<Dim>& sizes,
              const std::vector<Dim>& values, const ir::Node& blamed);
  /// Moves those of `open` that can be checked by now to `steps`.
  void check(std::vector<Step>& steps, std::vector<ir::Requirement>& open) const;

  /// What is defined while it lives is forgotten afterwards.
  class Scope {
   public:
    explicit Scope(LateSizes& sizes) : sizes_(sizes), count_(sizes.known_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { sizes_.known_.resize(count_); }

   private:
    LateSizes& sizes_;
    std::size_t count_;
  };

 private:
  std::optional<ir::SizeLimits> limits_;
  std::vector<Dim> known_;
  int blocks_ = 0;
};

}  // namespace sinter::targets
