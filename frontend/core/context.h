#pragma once

#include <sinter/state.h>
#include <sinter/tensor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/core/pending_limit.h"
#include "graph/graph.h"

namespace sinter::frontend {

struct Tape;
class BufferUpdates;
class Captures;
class FoundSizes;
class NamedTree;
class OpenTrace;

/// What a thread is in the middle of. It has no destructor, so tensors may outlive their thread.
struct Context {
  const char* function = nullptr;  ///< Of the outermost OpCall, as is `location`.
  SourceLocation location;
  int open_calls = 0;
  /// The user's line that called the innermost module, for what Sinter's own layers record.
  SourceLocation caller;
  const char* last_file = "";  ///< Most calls come from the file that the last one came from.
  const char* scope = "";
  const NamedTree* named_tree = nullptr;
  /// Of the compiled function that is being traced.
  Captures* captures = nullptr;
  bool is_copying_primals = false;
  bool is_in_module = false;
  /// The innermost trace of a user's function, and its id.
  OpenTrace* trace = nullptr;
  FoundSizes* found_sizes = nullptr;
  std::uint32_t epoch = 0;
  /// The id of the innermost trace of any kind, the body of a composite included.
  std::uint32_t trace_id = 0;
  const std::shared_ptr<Tape>* tape = nullptr;
  std::vector<Tensor>* dying = nullptr;
  PendingWindow window;

  /// Inside a trace or a transform, nothing runs unless it is read.
  bool is_only_recording() const { return trace_id != 0 || tape != nullptr; }
};

extern constinit thread_local Context context;

inline SourceLocation current_location() {
  return context.location.line > 0 ? context.location : context.caller;
}

inline ir::Origin current_origin() {
  return {current_location(), context.function != nullptr ? context.function : "", context.scope};
}

/// `location` as an Origin holds it: see `intern_source_file`.
SourceLocation lasting(SourceLocation location);

/// While it lives, messages call the tensors of `tree` by their names in it.
class NamedTree {
 public:
  explicit NamedTree(TreeView tree) : tree_(tree), outer_(context.named_tree) {
    context.named_tree = this;
  }
  NamedTree(const NamedTree&) = delete;
  NamedTree& operator=(const NamedTree&) = delete;
  ~NamedTree() { context.named_tree = outer_; }

  /// Its name in the outermost tree that shows it; empty if none does.
  static std::string name_of(const Tensor& handle);
  /// Whether any of the trees shows it as a buffer.
  static bool is_buffer(const Tensor& handle);

 private:
  TreeView tree_;
  const NamedTree* outer_;
};

/// Such as "softmax: ", or nothing outside an operation.
std::string message_prefix();

/// A number that is not 0, and that no trace or call in progress has.
std::uint32_t unique_id();

/// While it lives, found sizes get names that differ from each other.
class SizeNaming {
 public:
  /// Unless it is `apart`, it joins one that is open.
  explicit SizeNaming(bool apart = false);
  SizeNaming(const SizeNaming&) = delete;
  SizeNaming& operator=(const SizeNaming&) = delete;
  ~SizeNaming();

 private:
  FoundSizes* outer_;
  std::unique_ptr<FoundSizes> own_;
};

/// While it lives, stand-ins made on this thread belong to it.
class OpenTrace {
 public:
  /// A region is the body of a loop or the like. It may use the values of the traces around it.
  enum class Kind : std::uint8_t { function, region, composite };

  explicit OpenTrace(Kind kind);
  OpenTrace(const OpenTrace&) = delete;
  OpenTrace& operator=(const OpenTrace&) = delete;
  ~OpenTrace();

  /// Whether it is a region within the trace `id`, with only regions between them.
  bool lies_within(std::uint32_t id) const;

  /// Where an update of values that belong to no device is put, if not on the default one.
  std::optional<Device> device;
  /// The stand-in for the generator's position, made at the first draw.
  Tensor random_position;
  std::uint64_t random_draws = 0;
  /// Set if the function may assign to the buffers of the modules that it captured.
  BufferUpdates* buffer_updates = nullptr;
  /// What it has recorded that has an effect, and that no result may lead to. Whatever uses a found
  /// size is recorded after the node that defines it, so a walk starts with these.
  std::vector<Tensor> effects;
  /// The sizes that `to_dim` has given in it, by the digests of their values.
  std::unordered_map<Hash, Dim> sizes;
  /// The size that this trace, or one that it is a region of, has for a digest.
  std::optional<Dim> find_size(const Hash& digest) const;

 private:
  Kind kind_;
  OpenTrace* outer_trace_;
  std::uint32_t outer_epoch_;
  std::uint32_t outer_id_;
  std::optional<SizeNaming> naming_;
};

}  // namespace sinter::frontend
