#pragma once

#include <sinter/tensor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "frontend/core/pending_limit.h"
#include "graph/graph.h"

namespace sinter::frontend {

struct Tape;
class OpenTrace;

/// What a thread is in the middle of. It has no destructor, so tensors may outlive their thread.
struct Context {
  const char* function = nullptr;  ///< Of the outermost OpCall, as is `location`.
  SourceLocation location;
  const char* scope = "";
  /// The innermost trace of a user's function, and its id.
  OpenTrace* trace = nullptr;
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

inline ir::Origin current_origin() {
  return {context.location, context.function != nullptr ? context.function : "", context.scope};
}

/// Such as "softmax: ", or nothing outside an operation.
std::string message_prefix();

/// A number that is not 0, and that no trace or call in progress has.
std::uint32_t unique_id();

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

  /// The stand-in for the generator's position, made at the first draw.
  Tensor random_position;
  std::uint64_t random_draws = 0;

 private:
  Kind kind_;
  OpenTrace* outer_trace_;
  std::uint32_t outer_epoch_;
  std::uint32_t outer_id_;
};

}  // namespace sinter::frontend
