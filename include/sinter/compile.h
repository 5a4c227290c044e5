#pragma once

#include <sinter/detail/callable.h>
#include <sinter/state.h>

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

namespace sinter {

/// Declares that an extent may change from call to call without a new trace.
struct SymbolicDim {
  /// `axis` of each tensor in the argument at `position` is `name`, such as `Dim("batch", 1, 64)`.
  SymbolicDim(int position, int extent_axis, const Dim& name)
      : argument(position), axis(extent_axis), symbol(name) {}
  /// Gives a name and bounds to the parameter of type Dim at `position`.
  SymbolicDim(int position, const Dim& name) : argument(position), symbol(name) {}

  int argument;
  std::optional<int> axis;
  Dim symbol;
};

struct CompileOptions {
  /// Read at every call, and rebound afterwards to what the function assigned to it.
  State state = {};
  std::vector<SymbolicDim> dims = {};
};

namespace frontend {
class Captures;
}

namespace detail {

/// One call of a compiled function, with its types erased.
class SINTER_API Call {
 public:
  /// A Dim, or else a tree.
  struct Argument {
    Dim* dim = nullptr;
    void* tree = nullptr;
    void (*walk)(void*, StateVisitor&) = nullptr;
  };

  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call();

  /// An address that differs for each list of argument types.
  virtual const void* kind() const = 0;
  virtual std::span<const Argument> arguments() const = 0;
  /// Throws if an argument shares its tensors with the caller's.
  virtual void check_arguments() const = 0;
  /// Calls the user's function, and holds its result.
  virtual void invoke() = 0;
  virtual void visit_result(StateVisitor& visit) = 0;
  virtual std::shared_ptr<const void> copy_result() const = 0;
  virtual void set_result(const void* copy) = 0;

  /// Of the trace that this call made. They count changes once its arguments are gone.
  std::shared_ptr<frontend::Captures> captures;
};

class TraceCache;
SINTER_API std::shared_ptr<TraceCache> make_trace_cache(CompileOptions options);
SINTER_API void run(TraceCache& cache, Call& call);

template <class F, class... Arguments>
class CallOf final : public Call {
 public:
  using Returned = std::invoke_result_t<F&, Arguments...>;
  using Result = std::conditional_t<std::is_void_v<Returned>, std::tuple<>, ResultOf<Returned>>;

  CallOf(F& f, Arguments... values) : f_(f), values_(std::move(values)...) {
    std::apply([&](auto&... value) { arguments_ = {erase(value)...}; }, values_);
  }

  const void* kind() const override {
    static char tag = 0;
    return &tag;
  }
  std::span<const Argument> arguments() const override { return arguments_; }
  void check_arguments() const override {
    std::apply([](const auto&... value) { (check(value), ...); }, values_);
  }
  void invoke() override {
    result_.emplace(result_of([&] { return std::apply(f_, std::move(values_)); }));
  }
  void visit_result(StateVisitor& visit) override { visit(result()); }
  std::shared_ptr<const void> copy_result() const override {
    return std::make_shared<const Result>(copy_of(result_.value()));
  }
  void set_result(const void* copy) override { result_.emplace(*static_cast<const Result*>(copy)); }

  Result& result() { return result_.value(); }

 private:
  static void check(const Dim& /*dim*/) {}
  static void check(const auto& tree) { copy_of(tree); }
  static Argument erase(Dim& dim) { return {&dim}; }
  template <class T>
  static Argument erase(T& tree) {
    return {nullptr, &tree,
            [](void* erased, StateVisitor& visit) { visit(*static_cast<T*>(erased)); }};
  }

  F& f_;
  std::tuple<Arguments...> values_;
  std::array<Argument, sizeof...(Arguments)> arguments_;
  std::optional<Result> result_;
};

/// What `F` receives for `value`.
template <class F, std::size_t Index, class T>
auto traced_argument(const T& value) {
  if constexpr (std::is_same_v<T, Dim> || (std::is_integral_v<T> && HasParameter<F, Index, Dim>)) {
    return Dim(value);
  } else if constexpr (ElementValue<T>) {
    static_assert(!HasNumberParameter<F, Index>,
                  "a number given to a compiled function is a run-time input: declare the "
                  "parameter as sn::Tensor, or as sn::Dim for an extent or position");
    return Tensor(Operand(value));
  } else {
    static_assert(Tree<ResultOf<T>>,
                  "a compiled function takes tensors, vectors and tuples of them, structs with "
                  "visit_state, numbers and Dims; capture anything else");
    return ResultOf<T>(value);
  }
}

}  // namespace detail

/// What `compile` returns. Copies share their traces, and any thread may call it.
template <class F>
class Compiled {
 public:
  using TransformedFunction = F;

  Compiled(F f, CompileOptions options)
      : f_(std::make_shared<F>(std::move(f))),
        cache_(detail::make_trace_cache(std::move(options))) {}

  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return call(detail::traced_argument<F, Index>(arguments)...);
    }(std::index_sequence_for<Arguments...>());
  }

 private:
  template <class... Arguments>
  auto call(Arguments... arguments) const {
    static_assert(std::is_invocable_v<F&, Arguments...>,
                  "the compiled function cannot take these arguments: it receives a number as an "
                  "sn::Tensor and an sn::Dim as a Dim, each by value or const reference");
    detail::CallOf<F, Arguments...> erased(*f_, std::move(arguments)...);
    detail::run(*cache_, erased);
    if constexpr (!std::is_void_v<typename decltype(erased)::Returned>) {
      return std::move(erased.result());
    }
  }

  std::shared_ptr<F> f_;
  std::shared_ptr<detail::TraceCache> cache_;
};

/// A function that traces `f` at its first call, and from then on only runs the plan. It traces
/// again when a dtype, a device, an undeclared extent or a key of its state changes. A number among
/// the arguments is a run-time input, which `f` receives as a Tensor, or as a symbolic Dim where it
/// declares one. A tensor, module or graph that `f` captures by reference is seen as it is at each
/// call; to assign to one, declare it as state.
template <class F>
Compiled<F> compile(F f, CompileOptions options = {}) {
  return {std::move(f), std::move(options)};
}

template <class F>
Compiled<F> compile(F f, State state) {
  return {std::move(f), {std::move(state), {}}};
}

}  // namespace sinter
