#include "targets/reference/reference_target.h"

#include "graph/infer_type.h"
#include "graph/interpreter.h"
#include "graph/support/fail.h"
#include "targets/collective/world.h"
#include "targets/host/host_memory.h"
#include "targets/run/lost_state.h"

namespace sinter::targets {
namespace {

/// Holds nothing: the graph that each call brings along is the program.
class ReferenceExecutable final : public Executable {
 public:
  std::vector<ir::StoragePtr> run(const ir::Graph& graph, std::span<const Argument> arguments,
                                  const ir::Bindings& bindings) const override {
    if (arguments.size() != graph.inputs.size()) {
      fail_internal("a graph with {} inputs got {} arguments", graph.inputs.size(),
                    arguments.size());
    }
    ir::check_requirements(ir::requirements_of(graph), graph, bindings);
    std::vector<ir::StoragePtr> inputs;
    inputs.reserve(arguments.size());
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (graph.inputs[i].kind == ir::InputKind::scalar) {
        inputs.push_back(ir::allocate_host(size_of(arguments[i].scalar.dtype)));
        arguments[i].scalar.store(inputs.back()->address());
      } else {
        if (arguments[i].storage) raise_if_lost(*arguments[i].storage);
        inputs.push_back(arguments[i].storage);
      }
    }
    return ir::interpret(graph, inputs, bindings,
                         [](const ir::Exchange& exchange, const void* source, void* destination) {
                           world::start(exchange, source, destination).get();
                         });
  }
};

class ReferenceTarget final : public Target {
 public:
  ir::StoragePtr upload(std::span<const std::byte> bytes) override { return copy_to_host(bytes); }
  void download(const ir::Storage& storage, std::span<std::byte> bytes) override {
    copy_from_host(storage, bytes);
  }
  void synchronize() override {}
  std::shared_ptr<const Executable> executable_for(const ir::Graph& /*graph*/) override {
    return executable_;
  }

 private:
  std::shared_ptr<const Executable> executable_ = std::make_shared<ReferenceExecutable>();
};

}  // namespace

constinit const DeviceFamily reference_family{
    .kind = Device::Kind::reference,
    .target = [](int) -> Target& {
      static Target& target = *new ReferenceTarget;
      return target;
    },
    .describe = [](int) -> schedulers::DeviceDescription {
      fail("the reference device interprets graphs, and has no plans or kernels");
    },
    .summary = [](int) { return std::string("an interpreter, for checking results"); }};

}  // namespace sinter::targets
