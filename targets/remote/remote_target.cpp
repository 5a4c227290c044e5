#include "targets/remote/remote_target.h"

#include <algorithm>
#include <map>

#include "graph/found_sizes.h"
#include "graph/infer_type.h"
#include "graph/memory_account.h"
#include "graph/support/fail.h"
#include "targets/remote/connection.h"
#include "targets/run/lost_state.h"

namespace sinter::targets::remote {
namespace {

using ConnectionPtr = std::shared_ptr<Connection>;

class RemoteStorage final : public ir::Storage {
 public:
  RemoteStorage(ConnectionPtr owner, std::uint64_t number, std::size_t bytes)
      : Storage(owner->device(), ir::Location(), bytes),
        connection(std::move(owner)),
        handle(number),
        charge_(ir::memory_account(device()), bytes) {
    charge_.confirm();
  }
  RemoteStorage(const RemoteStorage&) = delete;
  RemoteStorage& operator=(const RemoteStorage&) = delete;
  ~RemoteStorage() override { connection->release(handle, bytes()); }

  const ConnectionPtr connection;
  const std::uint64_t handle;

 private:
  ir::MemoryCharge charge_;
};

/// Throws if it no longer has a value.
const RemoteStorage& usable(const ir::Storage& storage) {
  raise_if_lost(storage);
  const auto& remote = dynamic_cast<const RemoteStorage&>(storage);
  remote.connection->raise_if_lost();
  return remote;
}

class RemoteTarget final : public Target {
 public:
  explicit RemoteTarget(Device device) : device_(device) {}

  /// A new one, if the last was lost.
  ConnectionPtr connection() {
    const std::scoped_lock lock(mutex_);
    if (!connection_ || connection_->is_lost()) {
      try {
        connection_ = std::make_shared<Connection>(device_);
      } catch (const Error& error) {
        if (!connection_) throw;
        fail("the connection to {} was lost, and cannot be made again: {}", device_, error.what());
      }
    }
    return connection_;
  }
  void connect_once() {
    const std::scoped_lock lock(mutex_);
    if (!connection_) connection_ = std::make_shared<Connection>(device_);
  }

  ir::StoragePtr upload(std::span<const std::byte> bytes) override {
    const ConnectionPtr server = connection();
    auto storage = std::make_shared<RemoteStorage>(server, server->new_handle(), bytes.size());
    server->upload(storage->handle, bytes);
    return storage;
  }
  void download(const ir::Storage& storage, std::span<std::byte> bytes) override {
    const RemoteStorage& remote = usable(storage);
    remote.connection->download(remote.handle, bytes);
  }
  void synchronize() override { connection()->wait_for({}); }
  void wait_for(std::span<const ir::Storage* const> storages) override {
    const ConnectionPtr server = connection();
    std::vector<std::uint64_t> handles;
    for (const ir::Storage* storage : storages) handles.push_back(usable(*storage).handle);
    if (!handles.empty()) server->wait_for(std::move(handles));
  }
  std::shared_ptr<const Executable> executable_for(const ir::Graph& graph) override;

 private:
  Device device_;
  std::mutex mutex_;
  ConnectionPtr connection_;
};

class RemoteExecutable final : public Executable {
 public:
  RemoteExecutable(RemoteTarget& target, const ir::Graph& graph)
      : target_(target),
        // With origins, so that an error there names the right line.
        key_(hash_of(graph, ir::hash_of_origins(graph))),
        symbols_(ir::given_symbols_of(graph)),
        requirements_(ir::requirements_of(graph)),
        finds_sizes_(std::ranges::any_of(graph.outputs, [&](const ir::Output& output) {
          return ir::has_found_symbol(graph[output.node].type.shape);
        })) {
    check_servable(graph);
  }

  std::vector<ir::StoragePtr> run(const ir::Graph& graph, std::span<const Argument> arguments,
                                  const ir::Bindings& bindings) const override {
    ir::check_requirements(requirements_, graph, bindings);
    const ConnectionPtr server = target_.connection();
    Message call{.kind = wanted_profile != nullptr ? Message::Kind::profile
                         : finds_sizes_            ? Message::Kind::run_and_tell
                                                   : Message::Kind::run};
    for (const Dim& symbol : symbols_) call.sizes.push_back(bindings.evaluate(symbol));
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      call.inputs.push_back(graph.inputs[i].kind == ir::InputKind::scalar
                                ? arguments[i].scalar.bits
                                : usable(*arguments[i].storage).handle);
    }
    std::vector<ir::StoragePtr> outputs(graph.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const ir::TensorType& type = graph[graph.outputs[i].node].type;
      const std::optional<int> state = graph.outputs[i].replaces;
      if (state && arguments[*state].storage.use_count() == 1 &&
          arguments[*state].storage->is_writable()) {
        outputs[i] = arguments[*state].storage;
      } else if (!ir::has_found_symbol(type.shape)) {
        outputs[i] = std::make_shared<RemoteStorage>(server, server->new_handle(),
                                                     bindings.evaluate(type.bytes()));
      }
      call.outputs.push_back(outputs[i] ? usable(*outputs[i]).handle : server->new_handle());
    }
    const std::vector<std::uint64_t> handles = call.outputs;
    Message answer = server->run(key_, graph, std::move(call));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i]) continue;
      if (i >= answer.sizes.size()) fail("{} did not tell the size of a result", server->device());
      outputs[i] = std::make_shared<RemoteStorage>(server, handles[i], answer.sizes[i]);
    }
    if (wanted_profile != nullptr) *wanted_profile = std::move(answer.text);
    return outputs;
  }

 private:
  RemoteTarget& target_;
  Hash key_;
  std::vector<Dim> symbols_;
  std::vector<ir::Requirement> requirements_;
  bool finds_sizes_;
};

std::shared_ptr<const Executable> RemoteTarget::executable_for(const ir::Graph& graph) {
  return std::make_shared<RemoteExecutable>(*this, graph);
}

RemoteTarget& remote_target(int index) {
  static auto& mutex = *new Mutex;
  static auto& targets = *new std::map<int, RemoteTarget>;
  std::unique_lock lock(mutex);
  RemoteTarget& target =
      targets.try_emplace(index, Device(Device::Kind::remote, index)).first->second;
  lock.unlock();
  target.connect_once();
  return target;
}

}  // namespace

constinit const DeviceFamily family{
    .kind = Device::Kind::remote,
    .target = [](int index) -> Target& { return remote_target(index); },
    .describe = [](int) -> schedulers::DeviceDescription {
      fail("its plans and kernels are its server's; name that machine's device there");
    },
    .summary = [](int index) { return remote_target(index).connection()->welcome().text; }};

passes::WeightForms weight_forms(int index) {
  const std::vector<std::uint64_t> forms = remote_target(index).connection()->welcome().sizes;
  if (forms.size() != 2) fail("its server did not say how weights are to lie");
  return {static_cast<passes::Layout>(forms[0]), static_cast<passes::Bf16Products>(forms[1])};
}

}  // namespace sinter::targets::remote
