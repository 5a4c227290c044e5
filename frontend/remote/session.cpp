#include "frontend/remote/session.h"

#include <utility>

#include "frontend/debug/observed_run.h"
#include "frontend/debug/recording.h"
#include "frontend/debug/remote_profile.h"
#include "graph/found_sizes.h"
#include "graph/io/graph_json.h"
#include "graph/support/fail.h"
#include "targets/host/host_memory.h"

namespace sinter::frontend {

namespace remote = targets::remote;

bool Session::handle(const Message& request) {
  for (const std::uint64_t released : request.released) tensors_.erase(released);
  switch (request.kind) {
    case Message::Kind::none: return false;
    case Message::Kind::upload: upload(request); return false;
    case Message::Kind::define: define(request); return false;
    case Message::Kind::run: run(request); return false;
    case Message::Kind::run_and_tell:
    case Message::Kind::profile: run(request); return true;
    case Message::Kind::download: download(request); return true;
    case Message::Kind::wait: wait(request); return true;
    case Message::Kind::answer:
    case Message::Kind::failure: break;
  }
  fail("a client sent what only a server may");
}

const Session::Held& Session::held(std::uint64_t handle) const {
  const auto found = tensors_.find(handle);
  if (found == tensors_.end()) fail("this client has no tensor {}", handle);
  return found->second;
}

void Session::hold(std::uint64_t handle, Held tensor) {
  tensors_[handle] = std::move(tensor);
  if (tensors_.size() > remote::most_tensors)
    fail("a client may hold at most {} tensors", remote::most_tensors);
}

Session::Failure Session::attempt(const std::function<void()>& work) {
  Failure failure;
  try {
    work();
  } catch (const std::bad_alloc&) {
    failure = std::make_shared<const std::string>("out of host memory");
  } catch (const std::exception& error) {
    failure = std::make_shared<const std::string>(error.what());
  }
  if (!untold_) untold_ = failure;
  return failure;
}

void Session::report(const Failure& failure) {
  remote::send(channel_, {.kind = Message::Kind::failure, .text = *failure});
  if (failure == untold_) untold_.reset();
}

void Session::upload(const Message& request) {
  constexpr std::uint64_t most_bytes = std::uint64_t{1} << 40;
  if (request.bytes > most_bytes) fail("a tensor may have at most {} bytes", most_bytes);
  Held tensor{.bytes = request.bytes};
  tensor.failure = attempt([&] { tensor.storage = targets::allocate_pooled(request.bytes); });
  void* place = tensor.failure ? nullptr : tensor.storage->address_to_fill();
  if (!remote::receive_contents(channel_, request, static_cast<std::byte*>(place)))
    fail("a tensor of {} bytes is cut off", request.bytes);
  if (!tensor.failure) {
    tensor.failure = attempt(
        [&] { tensor.storage = targets::transfer(std::exchange(tensor.storage, {}), device_); });
  }
  hold(request.subject, std::move(tensor));
}

void Session::download(const Message& request) {
  const Held& tensor = held(request.subject);
  if (tensor.failure) return report(tensor.failure);
  if (request.bytes > tensor.bytes)
    fail("the tensor {} has {} bytes, and not {}", request.subject, tensor.bytes, request.bytes);
  ir::StoragePtr on_host = tensor.storage;
  ir::Storage::Loan loan;
  const Failure failure = attempt([&] {
    if (!on_host->is_on_host()) {
      on_host = targets::allocate_pooled(request.bytes);
      targets::target_for(device_).download(
          *tensor.storage, {static_cast<std::byte*>(on_host->address_to_fill()), request.bytes});
    }
    loan = on_host->peek();
  });
  if (failure) return report(failure);
  remote::send(channel_, {.kind = Message::Kind::answer},
               {static_cast<const std::byte*>(loan.get()), request.bytes});
}

void Session::define(const Message& request) {
  if (request.subject >= remote::most_graphs)
    fail("a client may have at most {} graphs", remote::most_graphs);
  Defined defined{.graph = ir::graph_from_text(request.text)};
  remote::check_servable(defined.graph);
  defined.outputs = defined.graph.outputs.size();
  defined.symbols = ir::given_symbols_of(defined.graph);
  if (ReportedSizes::are_needed(defined.graph)) defined.reported.emplace(defined.graph);
  graphs_[request.subject] = std::move(defined);
}

Session::Call Session::prepare(const Defined& defined, const Message& request) {
  const ir::Graph& graph = defined.graph;
  if (request.inputs.size() != graph.inputs.size() || request.outputs.size() != defined.outputs ||
      request.sizes.size() != defined.symbols.size())
    fail("a call does not have as many inputs, outputs and sizes as its graph");
  Call call{.arguments = std::vector<targets::Argument>(graph.inputs.size())};
  for (std::size_t i = 0; i < request.sizes.size(); ++i)
    call.bindings.bind(defined.symbols[i], static_cast<std::int64_t>(request.sizes[i]));
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    const ir::TensorType& type = graph[graph.inputs[i].node].type;
    if (graph.inputs[i].kind == ir::InputKind::scalar) {
      call.arguments[i].scalar = ir::Scalar::load(type.dtype, &request.inputs[i]);
      continue;
    }
    const Held& tensor = held(request.inputs[i]);
    if (!call.failure) call.failure = tensor.failure;
    if (!tensor.failure && std::cmp_less(tensor.bytes, call.bindings.evaluate(type.bytes())))
      fail("the tensor {} has {} bytes, too few for {}", request.inputs[i], tensor.bytes, type);
    call.arguments[i].storage = tensor.storage;
  }
  // State whose only handle is then the call's is updated in place.
  for (const std::uint64_t output : request.outputs) tensors_.erase(output);
  return call;
}

std::vector<Session::Held> Session::compute(Defined& defined, const Call& call) const {
  const ir::Graph& graph = defined.graph;
  std::vector<ir::StoragePtr> outputs;
  if (debug::is_observed()) {
    outputs = debug::run(device_, graph, call.arguments, call.bindings);
  } else {
    if (!defined.executable) defined.executable = debug::executable_for(device_, graph);
    outputs = defined.executable->run(graph, call.arguments, call.bindings);
  }
  const ir::Bindings all = defined.reported
                               ? defined.reported->read(device_, *outputs.back(), call.bindings)
                               : call.bindings;
  std::vector<Held> results(defined.outputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    results[i].storage = std::move(outputs[i]);
    results[i].bytes = all.evaluate(graph[graph.outputs[i].node].type.bytes());
  }
  return results;
}

void Session::run(const Message& request) {
  const auto found = graphs_.find(request.subject);
  if (found == graphs_.end()) fail("this client has no graph {}", request.subject);
  const Call call = prepare(found->second, request);
  std::optional<debug::Recording> recording;
  if (request.kind == Message::Kind::profile) recording.emplace(debug::Recording::ThisThread());
  std::vector<Held> results;
  const Failure failure =
      call.failure ? call.failure : attempt([&] { results = compute(found->second, call); });

  Message answer{.kind = Message::Kind::answer};
  for (std::size_t i = 0; i < request.outputs.size(); ++i) {
    if (!failure) answer.sizes.push_back(results[i].bytes);
    hold(request.outputs[i], failure ? Held{.failure = failure} : std::move(results[i]));
  }
  if (request.kind == Message::Kind::run) return;
  if (failure) return report(failure);
  if (recording) answer.text = debug::profile_to_text(recording->stop());
  remote::send(channel_, answer);
}

void Session::wait(const Message& request) {
  for (const std::uint64_t input : request.inputs) {
    if (const Failure& failure = held(input).failure) return report(failure);
  }
  Failure failure = attempt([&] { targets::target_for(device_).synchronize(); });
  if (!failure && request.inputs.empty()) failure = untold_;
  if (failure) return report(failure);
  remote::send(channel_, {.kind = Message::Kind::answer});
}

}  // namespace sinter::frontend
