#pragma once

#include <sinter/export.h>
#include <sinter/tensor.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

namespace sinter {

class StateVisitor;

namespace nn {
class ModuleBase;
}

namespace detail {

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

template <class T>
concept IsModule = std::is_base_of_v<nn::ModuleBase, T>;

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <class T>
concept Visitable = requires(T& part, StateVisitor& visit) { part.visit_state(visit); };

template <class T>
constexpr bool holds_tensors() {
  if constexpr (is_vector<T> || is_optional<T>) {
    return holds_tensors<typename T::value_type>();
  } else if constexpr (TupleLike<T>) {
    return []<std::size_t... Index>(std::index_sequence<Index...>) {
      return (holds_tensors<std::tuple_element_t<Index, T>>() && ...);
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  } else {
    return std::is_same_v<T, Tensor> || Visitable<T>;
  }
}

}  // namespace detail

/// What state and transforms are made of: a Tensor; a vector, tuple, pair, array or optional of
/// trees; or a struct with a member `void visit_state(sn::StateVisitor&)`, such as a module.
/// Transforms copy the trees that they take and return, so it must hold its tensors by value.
template <class T>
concept Tree = detail::holds_tensors<T>();

/// Walks the tensors of a tree. A struct shows its own, always in the same order:
///
///     void visit_state(sn::StateVisitor& visit) {
///       visit("weight", weight);
///       visit("blocks", blocks);
///       visit.key(is_training);
///     }
class SINTER_API StateVisitor {
 public:
  StateVisitor() = default;
  StateVisitor(const StateVisitor&) = delete;
  StateVisitor& operator=(const StateVisitor&) = delete;
  virtual ~StateVisitor();

  template <Tree T>
  void operator()(std::string_view name, T& part) {
    descend({path_, name, 0}, part);
  }
  template <Tree T>
  void operator()(T& part) {
    if constexpr (std::is_same_v<T, Tensor>) {
      on_tensor(part);
      ++owner_.position;
    } else if constexpr (detail::IsModule<T>) {
      enter_module(part, typeid(T), [](nn::ModuleBase& module, StateVisitor& visit) {
        static_cast<T&>(module).visit_state(visit);
      });
    } else if constexpr (detail::Visitable<T>) {
      part.visit_state(*this);
    } else if constexpr (detail::is_optional<T>) {
      key(part.has_value());
      if (part) (*this)(*part);
    } else if constexpr (detail::is_vector<T>) {
      key(static_cast<std::int64_t>(part.size()));
      for (std::size_t i = 0; i < part.size(); ++i) descend({path_, {}, i}, part[i]);
    } else {
      std::apply(
          [&](auto&... element) {
            [[maybe_unused]] std::size_t index = 0;
            (descend({path_, {}, index++}, element), ...);
          },
          part);
    }
  }

  /// Shows state that is not trained, such as running statistics. Derivatives leave it out, and
  /// hand what the function assigned to it back to their caller, so declare the member `mutable`.
  template <Tree T>
  void buffer(std::string_view name, T& part) {
    const bool outer = std::exchange(is_in_buffer_, true);
    (*this)(name, part);
    is_in_buffer_ = outer;
  }

  /// Gives a second name, for weight files, to a tensor that is shown elsewhere in the tree.
  void tied(std::string_view name, Tensor& tensor);

  /// Shows a C++ value that decides what is computed, such as a training mode. A compiled function
  /// traces again when it changes.
  void key(std::int64_t value) { on_key(value); }
  /// The same for a value that checkpoints store and restore.
  void key(std::string_view name, std::int64_t& value);
  /// Whether a compiled function is choosing its trace, for a key that costs something to find.
  virtual bool needs_keys() const { return false; }

 protected:
  enum class Role : std::uint8_t { trainable, frozen, buffer };
  virtual void on_tensor(Tensor& tensor) = 0;
  virtual void on_key(std::int64_t /*value*/) {}
  virtual void on_named_key(std::int64_t& value) { on_key(value); }
  virtual void on_tied(Tensor& /*tensor*/) {}
  /// Called before the module's contents are visited.
  virtual void on_module(nn::ModuleBase& /*module*/, const std::type_info& /*type*/) {}
  /// The name of what is being visited, such as "blocks.2.weight".
  std::string path() const;
  /// Of the tensor being visited.
  Role role() const;
  /// Does nothing outside a module.
  void set_frozen(bool is_frozen) const;

 private:
  friend class State;
  /// A name, or a position if the name is empty.
  struct Step {
    const Step* parent;
    std::string_view name;
    std::size_t position;
  };

  /// The innermost module, and how many tensors of its own it has shown.
  struct Owner {
    nn::ModuleBase* module = nullptr;
    std::size_t position = 0;
  };

  template <class T>
  void descend(const Step& step, T& part) {
    enter(step, &part, [](void* object, StateVisitor& visit) { visit(*static_cast<T*>(object)); });
  }
  void enter(const Step& step, void* object, void (*walk)(void*, StateVisitor&));

  void enter_module(nn::ModuleBase& module, const std::type_info& type,
                    void (*walk)(nn::ModuleBase&, StateVisitor&));

  const Step* path_ = nullptr;
  Owner owner_;
  bool is_in_buffer_ = false;
};

/// How a function that only reads a tree takes one of any type. It is made implicitly.
class TreeView {
 public:
  template <Tree T>
  TreeView(const T& tree)
      : object_(const_cast<T*>(&tree)),
        walk_([](void* object, StateVisitor& visit) { visit(*static_cast<T*>(object)); }) {}

  void walk(StateVisitor& visit) const { walk_(object_, visit); }

 private:
  void* object_;
  void (*walk_)(void*, StateVisitor&);
};

/// The same for a function that assigns to the tree's tensors.
class TreeRef : public TreeView {
 public:
  template <Tree T>
    requires(!std::is_const_v<T>)
  TreeRef(T& tree) : TreeView(tree) {}
};

/// Refers to the trees that a traced or compiled function may assign to. They must outlive the
/// compiled function, and may be assigned to or resized between its calls.
class SINTER_API State {
 public:
  State() = default;
  /// Parts given here are named "state0", "state1", ...
  template <Tree... Parts>
    requires(sizeof...(Parts) > 0 && (!std::is_same_v<Parts, State> && ...))
  explicit State(Parts&... parts) {
    (add("", parts), ...);
  }

  /// Adds a part whose tensors a traced graph will know as `name`, `name.0`, `name.weight`, ...
  template <Tree T>
  State& add(std::string name, T& part) {
    if (name.empty()) name = "state" + std::to_string(parts_.size());
    parts_.push_back({std::move(name), &part,
                      [](void* object, StateVisitor& visit) { visit(*static_cast<T*>(object)); }});
    return *this;
  }

  bool empty() const { return parts_.empty(); }
  void visit_state(StateVisitor& visit) const;

 private:
  struct Part {
    std::string name;
    void* object;
    void (*walk)(void*, StateVisitor&);
  };
  std::vector<Part> parts_;
};

namespace detail {
SINTER_API void eval_trees(const std::vector<TreeView>& trees);
}

/// Evaluates all tensors of the trees together: `eval(model, optimizer, loss)`.
template <Tree... Trees>
  requires(detail::Visitable<Trees> || ...)
void eval(const Trees&... trees) {
  detail::eval_trees({TreeView(trees)...});
}

}  // namespace sinter
