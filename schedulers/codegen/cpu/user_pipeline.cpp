#include "schedulers/codegen/cpu/user_pipeline.h"

#include "schedulers/codegen/arithmetic.h"
#include "schedulers/codegen/cpu/stencil_pipeline.h"
#include "schedulers/codegen/stages/funcs.h"

namespace sinter::codegen::cpu {
namespace {

namespace hi = Halide::Internal;
using Halide::Argument;
using Halide::Int;

/// What the lowered pipeline takes beside the user's arguments.
constexpr std::array task_arguments{"sinter_begin", "sinter_end", "sinter_tasks", "sinter_scratch"};

Expr task_argument(int number) {
  return hi::Variable::make(Int(64), task_arguments.at(number));
}

/// Finds the loop that does all of a pipeline's work, if there is one and it is parallel.
class FindSharedLoop final : public hi::IRVisitor {
 public:
  const hi::For* loop() const { return parts_ == 1 ? parallel_ : nullptr; }

 private:
  using IRVisitor::visit;
  void visit(const hi::For* loop) override {
    ++parts_;
    if (loop->for_type == hi::ForType::Parallel) parallel_ = loop;
  }
  void visit(const hi::Store* /*store*/) override { ++parts_; }

  int parts_ = 0;
  const hi::For* parallel_ = nullptr;
};

/// Replaces what would call Halide's runtime: threads by tasks, its heap by scratch or the C
/// library's, and error messages by a status.
class RemoveRuntime final : public hi::IRMutator {
 public:
  RemoveRuntime(const Halide::Target& target, ScratchSlots slots)
      : target_(target), slots_(std::move(slots)) {}

  using IRMutator::mutate;
  hi::Stmt mutate(const hi::Stmt& statement) override {
    if (std::exchange(has_started_, true)) return IRMutator::mutate(statement);
    FindSharedLoop find;
    statement.accept(&find);
    shared_ = find.loop();
    const hi::Stmt body = IRMutator::mutate(statement);
    return shared_ != nullptr ? body : hi::IfThenElse::make(task_argument(0) == 0, body);
  }

 private:
  using IRMutator::visit;

  hi::Stmt visit(const hi::For* loop) override {
    if (loop->device_api != Halide::DeviceAPI::None &&
        loop->device_api != Halide::DeviceAPI::Host) {
      throw std::runtime_error("it is scheduled for a GPU, which takes PTX or SPIR-V in its place");
    }
    Expr first = mutate(loop->min);
    Expr extent = mutate(loop->extent);
    if (loop == shared_) {
      const auto start = [&](int task) {
        return Halide::cast<int>(Halide::cast<std::int64_t>(loop->extent) * task_argument(task) /
                                 task_argument(2));
      };
      first += start(0);
      extent = start(1) - start(0);
    }
    const bool is_parallel = loop->for_type == hi::ForType::Parallel;
    return hi::For::make(loop->name, first, extent,
                         is_parallel ? hi::ForType::Serial : loop->for_type, loop->partition_policy,
                         loop->device_api, mutate(loop->body));
  }

  static Expr bytes_of(const hi::Allocate* block) {
    Expr elements = hi::make_one(Halide::UInt(64));
    for (const Expr& extent : block->extents) elements *= Halide::cast<std::uint64_t>(extent);
    return (elements + block->padding) * block->type.bytes();
  }

  hi::Stmt in_scratch(const hi::Allocate* block, const ScratchSlot& slot) {
    replaced_.insert(block->name);
    const Expr address = Halide::cast<std::uint64_t>(task_argument(3) + slot.first_byte);
    return hi::Block::make(
        hi::AssertStmt::make(bytes_of(block) <= Halide::cast<std::uint64_t>(slot.bytes), 1),
        hi::LetStmt::make(block->name, hi::Reinterpret::make(Halide::Handle(), address),
                          mutate(block->body)));
  }

  hi::Stmt visit(const hi::Allocate* block) override {
    if (const auto slot = slots_.find(block->name); slot != slots_.end())
      return in_scratch(block, slot->second);
    const std::int64_t constant_bytes =
        std::int64_t{block->constant_allocation_size()} * block->type.bytes();
    if (constant_bytes > 0 && hi::can_allocation_fit_on_stack(constant_bytes) &&
        block->memory_type != Halide::MemoryType::Heap) {
      return IRMutator::visit(block);
    }
    // WebAssembly checks signatures, and Halide cannot call a function that returns nothing.
    if (target_.arch == Halide::Target::WebAssembly)
      throw std::runtime_error("on wasm32, " + block->name +
                               " must have a fixed size of at most 16 KiB");
    // As much as the widest vector, which Halide takes its allocations to be aligned to.
    constexpr int alignment = 128;
    const Type size = Halide::UInt(64);
    const Expr bytes = (bytes_of(block) / alignment + 2) * alignment;
    const Expr pointer = hi::Variable::make(Halide::Handle(), block->name);
    replaced_.insert(block->name);
    const bool is_windows = target_.os == Halide::Target::Windows;
    std::vector<Expr> request{
        hi::make_const(size, alignment),
        Halide::select(block->condition, bytes, hi::make_const(size, alignment))};
    if (is_windows) std::swap(request[0], request[1]);
    return hi::LetStmt::make(
        block->name,
        hi::Call::make(Halide::Handle(), is_windows ? "_aligned_malloc" : "aligned_alloc", request,
                       hi::Call::Extern),
        hi::Block::make(
            {hi::AssertStmt::make(Halide::reinterpret<std::uint64_t>(pointer) != 0, 1),
             mutate(block->body),
             hi::Evaluate::make(hi::Call::make(Int(32), is_windows ? "_aligned_free" : "free",
                                               {pointer}, hi::Call::Extern))}));
  }

  hi::Stmt visit(const hi::Free* block) override {
    return replaced_.contains(block->name) ? hi::Evaluate::make(0) : hi::Stmt(block);
  }

  Expr visit(const hi::Call* call) override {
    return call->name.starts_with("halide_error") ? Expr(1) : IRMutator::visit(call);
  }

  Halide::Target target_;
  ScratchSlots slots_;
  bool has_started_ = false;
  const hi::For* shared_ = nullptr;
  std::set<std::string> replaced_;
};

std::string lower_into(Halide::Module& module, const schedulers::KernelSource& source) {
  const schedulers::UserCode& user = source.user;
  std::vector<Argument> arguments;
  for (const std::string& name : user.arguments) {
    const auto i = static_cast<int>(arguments.size());
    const bool is_tensor = i < user.operands;
    arguments.emplace_back(name, is_tensor ? Argument::InputBuffer : Argument::InputScalar,
                           is_tensor ? buffer_type(source.kernel.buffers[i]) : Int(32),
                           is_tensor ? user.ranks[i] : 0, Halide::ArgumentEstimates());
  }
  for (const char* name : task_arguments) {
    arguments.emplace_back(name, Argument::InputScalar, Int(64), 0, Halide::ArgumentEstimates());
  }
  ScratchSlots slots;
  Halide::Pipeline pipeline =
      source.stages.program
          ? stencil_pipeline(source, slots)
          : Halide::deserialize_pipeline(
                std::vector<std::uint8_t>(user.code.begin(), user.code.end()), {});
  RemoveRuntime remove_runtime(module.target(), std::move(slots));
  pipeline.add_custom_lowering_pass(&remove_runtime, [] {});
  std::string name = source.symbol + "_pipeline";
  const Halide::Module lowered =
      pipeline.compile_to_module(arguments, name, module.target(), Halide::LinkageType::Internal);
  const std::size_t outputs = lowered.get_function_by_name(name).args.size() - arguments.size();
  if (outputs != user.ranks.size() - user.operands) {
    throw std::runtime_error("it has " + std::to_string(outputs) + " outputs");
  }
  for (const Halide::Buffer<>& table : lowered.buffers()) module.append(table);
  for (const hi::LoweredFunc& function : lowered.functions()) module.append(function);
  module.set_any_strict_float(lowered.any_strict_float());
  return name;
}

}  // namespace

hi::Stmt add_user_pipeline(Halide::Module& module, const schedulers::KernelSource& source) {
  const schedulers::UserCode& user = source.user;
  const std::string name = lower_into(module, source);

  Code code(Dialect::cpu);
  int next = 0;
  const auto take = [&] { return code.load({"arguments"}, Int(64), code.index(next++)); };
  Value fits = equal(code.index(0), 0);
  const auto narrow = [&](const Value& number) {
    Value narrowed = convert(number, Int(32));
    fits = fits & equal(convert(narrowed, Int(64)), number);
    return narrowed.expr();
  };
  std::vector<hi::BufferBuilder> tensors(user.ranks.size());
  for (hi::BufferBuilder& tensor : tensors)
    tensor.host = hi::Reinterpret::make(Halide::Handle(), bits_of(take()).expr());
  const Memory status = code.memory_at(take());
  std::vector<Expr> middle;
  while (middle.size() + user.operands < user.arguments.size()) middle.push_back(narrow(take()));

  std::vector<Expr> arguments;
  for (hi::BufferBuilder& tensor : tensors) {
    tensor.type = buffer_type(source.kernel.buffers[arguments.size()]);
    tensor.dimensions = user.ranks[arguments.size()];
    std::vector<Value> extents(tensor.dimensions);
    for (Value& extent : extents) extent = take();
    // Halide counts dimensions from the innermost.
    Value stride = code.index(1);
    for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
      tensor.mins.emplace_back(0);
      tensor.extents.push_back(narrow(*extent));
      tensor.strides.push_back(narrow(stride));
      stride = stride * *extent;
    }
    arguments.push_back(code.let(tensor.build()).expr());
  }
  middle.insert(middle.end(),
                {code.variable("begin", Int(64)).expr(), code.variable("end", Int(64)).expr(),
                 take().expr(), code.variable("scratch", Int(64)).expr()});
  arguments.insert(arguments.begin() + user.operands, middle.begin(), middle.end());

  const Value failure = convert(take(), Int(32));
  const auto report = [&] { code.store(status, code.index(0), failure); };
  code.when(~fits, report);
  code.when(fits, [&] {
    code.when(~equal(code.let(hi::Call::make(Int(32), name, arguments, hi::Call::Extern)), 0),
              report);
  });
  return code.finish();
}

}  // namespace sinter::codegen::cpu
