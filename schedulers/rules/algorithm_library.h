#pragma once

#include <optional>
#include <span>
#include <string>

#include "graph/graph.h"
#include "graph/support/fork.h"

namespace sinter::schedulers {

/// A library that a device may hand algorithms to, as a planner sees it. Each device has a subclass
/// that runs them. It is never destroyed, and is safe to use from many threads.
class AlgorithmLibrary {
 public:
  /// Why it leaves an operation to our kernels, in words that follow its name; nothing if it takes
  /// it.
  using Objection = std::optional<std::string>;
  struct Presence {
    bool is_present = false;
    /// Its version, or why it cannot be used.
    std::string detail;
  };

  virtual ~AlgorithmLibrary() = default;

  /// Plans know it by this.
  virtual const char* name() const = 0;
  /// Whether it has a routine for operations of this kind. It does not open the library.
  virtual bool knows(const ir::Parameters& parameters) const = 0;
  /// For one result of an operation that it knows. It does not open the library either. What it
  /// takes it must run for all values of the symbols, and with the same bits each time.
  virtual Objection objection_to(const ir::Parameters& parameters,
                                 std::span<const ir::TensorType> operands) const = 0;

  /// The first call opens it.
  const Presence& presence() const;

 private:
  /// Gives its version. Throws an `Error` that names the cause if it cannot be used.
  virtual std::string open() const = 0;

  mutable Mutex mutex_;
  mutable std::optional<Presence> presence_;
};

using AlgorithmLibraries = std::span<const AlgorithmLibrary* const>;

struct AlgorithmChoice {
  const AlgorithmLibrary* library = nullptr;
  /// Without a library: why not, or nothing if none knows the operation.
  std::string reason;
};

/// The first of `libraries` that takes `node`, a result of an algorithm in `graph`.
AlgorithmChoice choose_library(AlgorithmLibraries libraries, const ir::Graph& graph,
                               const ir::Node& node);

/// Stands for the choices in `graph` and its bodies, so it opens only what a plan would use.
Hash hash_of_choices(AlgorithmLibraries libraries, const ir::Graph& graph);

/// Such as ", with OpenBLAS 0.3.21, without Highway". It opens them all.
std::string summary_of(AlgorithmLibraries libraries);

/// Throws if none has that name.
const AlgorithmLibrary& library_named(AlgorithmLibraries libraries, std::string_view name);

}  // namespace sinter::schedulers
