#include "targets/remote/connection.h"

#include <sinter/settings.h>

#include <utility>

#include "graph/io/file.h"
#include "graph/io/graph_json.h"
#include "graph/support/fail.h"

namespace sinter::targets::remote {

Connection::Connection(Device device) : device_(device) {
  const Settings& wanted = settings();
  if (wanted.token.empty())
    fail("set SINTER_TOKEN to the token that its server printed or was given");
  check_token(wanted.token);
  Route route{.address = ir::address_of(device)};
  if (route.address.empty()) fail("it has no address; make it with Device::remote");
  route.uses_tls = !is_loopback(route.address) || !wanted.tls_authorities.empty();
  if (!wanted.tls_authorities.empty()) route.authorities = ir::read_file(wanted.tls_authorities);
  process_.is_in_this_process();
  channel_ = transport().connect(route, {std::string(protocol_version), wanted.token});
  const std::optional<Message> welcome = receive(*channel_);
  if (!welcome) fail("{} ({} TLS)", channel_->finish(), route.uses_tls ? "with" : "without");
  welcome_ = *welcome;
}

void Connection::raise_if_lost() const {
  if (is_lost_) throw_error(cause_);
}

void Connection::lose(const std::string& cause) {
  cause_ = text("the connection to {} was lost, and with it the tensors there: {}", device_, cause);
  is_lost_ = true;
  channel_.reset();
  throw_error(cause_);
}

void Connection::post(Message message, std::span<const std::byte> contents) {
  raise_if_lost();
  {
    const std::scoped_lock lock(releasing_);
    message.released = std::exchange(released_, {});
    released_bytes_ = 0;
  }
  const bool is_sent = message.kind == Message::Kind::upload
                           ? send(*channel_, std::move(message), contents)
                           : send(*channel_, message);
  if (!is_sent) lose(channel_->finish());
}

Message Connection::answer(std::span<std::byte> contents) {
  std::optional<Message> message;
  try {
    message = receive(*channel_);
    if (message && message->kind != Message::Kind::failure && !contents.empty()) {
      if (message->bytes != contents.size()) fail("it sent a tensor of another size");
      if (!receive_contents(*channel_, *message, contents.data())) message.reset();
    }
  } catch (const std::exception& error) {
    lose(error.what());
  }
  if (!message) lose(channel_->finish());
  if (message->kind == Message::Kind::failure) fail("on {}: {}", device_, message->text);
  return *std::move(message);
}

void Connection::release(std::uint64_t handle, std::size_t bytes) noexcept try {
  constexpr std::size_t much = std::size_t{16} << 20;
  if (is_lost_ || !process_.is_in_this_process()) return;
  {
    const std::scoped_lock lock(releasing_);
    released_.push_back(handle);
    if ((released_bytes_ += bytes) < much) return;
  }
  if (const std::unique_lock lock(talking_, std::try_to_lock); lock) post({});
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next use throws the cause.
}

void Connection::upload(std::uint64_t handle, std::span<const std::byte> bytes) {
  const std::scoped_lock lock(talking_);
  post({.kind = Message::Kind::upload, .subject = handle}, bytes);
}

void Connection::download(std::uint64_t handle, std::span<std::byte> bytes) {
  const std::scoped_lock lock(talking_);
  post({.kind = Message::Kind::download, .subject = handle, .bytes = bytes.size()});
  answer(bytes);
}

void Connection::wait_for(std::vector<std::uint64_t> handles) {
  const std::scoped_lock lock(talking_);
  post({.kind = Message::Kind::wait, .inputs = std::move(handles)});
  answer();
}

Message Connection::run(Hash key, const ir::Graph& graph, Message call) {
  const std::scoped_lock lock(talking_);
  if (!graphs_.contains(key)) {
    std::string contents = ir::graph_to_text(graph);
    if (contents.size() > most_message_bytes / 2) {
      fail("a graph of {} nodes takes {} bytes to send, and {} takes at most {}", graph.size(),
           contents.size(), device_, most_message_bytes / 2);
    }
    // Numbers are used again, which makes the server forget what they stood for.
    if (graphs_.size() == most_graphs) graphs_.clear();
    const std::uint64_t number = graphs_.size();
    post({.kind = Message::Kind::define, .subject = number, .text = std::move(contents)});
    graphs_[key] = number;
  }
  call.subject = graphs_[key];
  const bool is_answered = call.kind != Message::Kind::run;
  post(std::move(call));
  return is_answered ? answer() : Message();
}

}  // namespace sinter::targets::remote
