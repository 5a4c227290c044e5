#include "frontend/core/context.h"

#include <sinter/scope.h>

#include <atomic>

#include "frontend/core/record.h"
#include "graph/support/fail.h"
#include "graph/support/intern.h"

namespace sinter {
namespace frontend {

constinit thread_local Context context;

OpCall::OpCall(const char* function, SourceLocation location)
    : is_outermost_(context.function == nullptr) {
  if (!is_outermost_) return;
  context.function = function;
  context.location = location;
}

OpCall::~OpCall() {
  if (!is_outermost_) return;
  context.function = nullptr;
  context.location = {};
}

const char* current_function() {
  return context.function != nullptr ? context.function : "";
}

std::string message_prefix() {
  return context.function != nullptr ? text("{}: ", context.function) : "";
}

std::uint32_t unique_id() {
  static constinit std::atomic<std::uint32_t> last = 0;
  const std::uint32_t id = ++last;
  return id != 0 ? id : ++last;
}

OpenTrace::OpenTrace(Kind kind)
    : kind_(kind),
      outer_trace_(context.trace),
      outer_epoch_(context.epoch),
      outer_id_(context.trace_id) {
  context.trace_id = unique_id();
  if (kind == Kind::composite) return;
  context.trace = this;
  context.epoch = context.trace_id;
}

bool OpenTrace::lies_within(std::uint32_t id) const {
  for (const OpenTrace* trace = this; trace != nullptr && trace->kind_ == Kind::region;
       trace = trace->outer_trace_) {
    if (trace->outer_id_ == id) return true;
  }
  return false;
}

OpenTrace::~OpenTrace() {
  context.trace = outer_trace_;
  context.epoch = outer_epoch_;
  context.trace_id = outer_id_;
}

}  // namespace frontend

Scope::Scope(std::string_view name) : outer_(frontend::context.scope) {
  if (name.empty()) return;
  frontend::context.scope = *outer_ == '\0' ? intern(name) : intern(text("{}/{}", outer_, name));
}

Scope::~Scope() {
  frontend::context.scope = outer_;
}

}  // namespace sinter
