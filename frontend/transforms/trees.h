#pragma once

#include <sinter/state.h>

#include <cstdint>
#include <string>
#include <vector>

namespace sinter::frontend {

/// Calls `function(tensor)` for each handle, empty ones included, and appends each key to
/// `signature` if there is one.
template <class Function>
class TensorVisitor final : public StateVisitor {
 public:
  explicit TensorVisitor(Function function, std::vector<std::int64_t>* signature = nullptr)
      : function_(std::move(function)), signature_(signature) {}

  bool needs_keys() const override { return signature_ != nullptr; }

 private:
  /// No entry for a tensor starts with this.
  static constexpr std::int64_t key_follows = -2;

  void on_tensor(Tensor& tensor) override { function_(tensor); }
  void on_key(std::int64_t value) override {
    if (signature_ == nullptr) return;
    signature_->push_back(key_follows);
    signature_->push_back(value);
  }

  Function function_;
  std::vector<std::int64_t>* signature_;
};

struct NamedHandle {
  std::string name;
  Tensor* handle;
};

/// Each handle of `state` once, under the first name that it is visited by.
std::vector<NamedHandle> named_handles(const State& state);

enum class MemberKind : std::uint8_t { trainable, frozen, buffer };

struct Member {
  std::string name;
  Tensor* handle;
  MemberKind kind;
  /// The other names that it is shown or tied under.
  std::vector<std::string> aliases = {};
};

/// Each handle of `tree` that is not empty, once.
std::vector<Member> members_of(TreeView tree);

/// Gives the handles of `trees` that are not empty the values of `tensors`, in order.
void replace_tensors(const State& trees, const std::vector<Tensor>& tensors);

}  // namespace sinter::frontend
