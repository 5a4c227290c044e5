#include "frontend/core/context.h"

#include <sinter/scope.h>

#include <atomic>

#include "frontend/core/found_sizes.h"
#include "frontend/core/record.h"
#include "graph/support/fail.h"
#include "graph/support/source_file.h"

namespace sinter {
namespace frontend {

constinit thread_local Context context;

SourceLocation lasting(SourceLocation location) {
  if (location.line <= 0) return {};
  const std::string_view name = file_name_of(location.file);
  if (name != context.last_file) context.last_file = intern(name);
  return {context.last_file, location.line};
}

std::string NamedTree::name_of(const Tensor& handle) {
  struct Finder final : StateVisitor {
    void on_tensor(Tensor& tensor) override {
      if (&tensor == wanted && name.empty()) name = path();
    }
    const Tensor* wanted = nullptr;
    std::string name;
  };
  std::string name;
  for (const NamedTree* each = context.named_tree; each != nullptr; each = each->outer_) {
    Finder finder;
    finder.wanted = &handle;
    each->tree_.walk(finder);
    if (!finder.name.empty()) name = finder.name;
  }
  return name;
}

bool NamedTree::is_buffer(const Tensor& handle) {
  struct Finder final : StateVisitor {
    void on_tensor(Tensor& tensor) override {
      if (&tensor == wanted && role() == Role::buffer) is_found = true;
    }
    const Tensor* wanted = nullptr;
    bool is_found = false;
  } finder;
  finder.wanted = &handle;
  for (const NamedTree* each = context.named_tree; each != nullptr && !finder.is_found;
       each = each->outer_)
    each->tree_.walk(finder);
  return finder.is_found;
}

OpCall::OpCall(const char* function, SourceLocation location)
    : is_outermost_(context.function == nullptr) {
  if (is_outermost_) {
    context.location = lasting(location);
    context.function = function;
  }
  ++context.open_calls;
}

OpCall::~OpCall() {
  --context.open_calls;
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

SizeNaming::SizeNaming(bool apart) : outer_(context.found_sizes) {
  if (!apart && outer_ != nullptr) return;
  own_ = std::make_unique<FoundSizes>();
  context.found_sizes = own_.get();
}

SizeNaming::~SizeNaming() {
  context.found_sizes = outer_;
}

OpenTrace::OpenTrace(Kind kind)
    : kind_(kind),
      outer_trace_(context.trace),
      outer_epoch_(context.epoch),
      outer_id_(context.trace_id) {
  if (kind == Kind::region && outer_trace_ != nullptr) device = outer_trace_->device;
  if (kind != Kind::composite) naming_.emplace(kind == Kind::function);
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

std::optional<Dim> OpenTrace::find_size(const Hash& digest) const {
  for (const OpenTrace* trace = this; trace != nullptr; trace = trace->outer_trace_) {
    if (const auto found = trace->sizes.find(digest); found != trace->sizes.end())
      return found->second;
    if (trace->kind_ != Kind::region) break;
  }
  return std::nullopt;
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
