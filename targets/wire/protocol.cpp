#include "targets/wire/protocol.h"

#include <arpa/inet.h>

#include <algorithm>
#include <unordered_set>

#include "graph/support/fail.h"
#include "graph/support/fork.h"
#include "targets/cache/modules.h"

namespace sinter::targets::remote {
namespace {

const char* why_unserved(ir::Op op) {
  if (op == ir::Op::kernel) return "it is code of a user's";
  if (op == ir::Op::print) return "it would print there";
  if (ir::is_collective(op)) return "it has no other ranks";
  const bool is_of_plans =
      op == ir::Op::run_in_parts || op == ir::Op::scatter_runs || op == ir::Op::fill_if;
  return is_of_plans ? "it makes its own plans" : nullptr;
}

void check_nodes(const ir::Graph& graph, std::unordered_set<const ir::Graph*>& checked) {
  for (const ir::Node& node : graph.nodes) {
    if (const char* reason = why_unserved(node.op))
      fail("a server refuses {}, since {}", ir::describe(node), reason);
    for (const ir::Body& body : ir::bodies_of(node.attributes)) {
      if (checked.insert(body.get()).second) check_nodes(*body, checked);
    }
  }
}

}  // namespace

const Transport& transport() {
  const ForkGuard guard;
  static const Transport& module = *static_cast<const Transport*>(
      open_own_module("the module for remote devices", "libsinter_remote.so")
          .symbol(transport_entry_name));
  return module;
}

bool is_loopback(std::string_view address) {
  const std::string host(address.substr(0, address.rfind(':')));
  in_addr number{};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &number) == 1 &&
          ntohl(number.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

void check_token(std::string_view token) {
  constexpr std::size_t longest = 1024;
  if (token.size() > longest ||
      !std::ranges::all_of(token, [](char each) { return each >= ' ' && each <= '~'; }))
    fail("a token is at most {} printable ASCII characters", longest);
}

void check_servable(const ir::Graph& graph) {
  std::unordered_set<const ir::Graph*> checked;
  check_nodes(graph, checked);
}

bool send(Channel& channel, const Message& message) {
  const std::string bytes = encode(message);
  return channel.send(std::as_bytes(std::span(bytes)),
                      /*may_wait=*/message.kind == Message::Kind::upload);
}

bool send(Channel& channel, Message message, std::span<const std::byte> contents) {
  message.bytes = contents.size();
  if (contents.size() <= piece_bytes) {
    message.text.assign(reinterpret_cast<const char*>(contents.data()), contents.size());
    contents = {};
  }
  bool is_open = send(channel, message);
  for (std::size_t at = 0; is_open && at < contents.size(); at += piece_bytes)
    is_open = channel.send(contents.subspan(at, std::min(piece_bytes, contents.size() - at)),
                           /*may_wait=*/false);
  return is_open;
}

std::optional<Message> receive(Channel& channel) {
  std::string bytes;
  const auto room = [&](std::size_t size) {
    bytes.resize(size);
    return std::as_writable_bytes(std::span(bytes));
  };
  if (!channel.receive(room)) return std::nullopt;
  return decode(bytes);
}

bool receive_contents(Channel& channel, const Message& message, std::byte* place) {
  const auto require = [](std::size_t got, std::size_t expected) {
    if (got != expected)
      fail("a piece of a tensor has {} bytes, and should have {}", got, expected);
  };
  if (message.bytes <= piece_bytes) {
    require(message.text.size(), message.bytes);
    if (place != nullptr) message.text.copy(reinterpret_cast<char*>(place), message.bytes);
    return true;
  }
  std::vector<std::byte> dropped(place == nullptr ? piece_bytes : 0);
  for (std::size_t at = 0; at < message.bytes;) {
    const std::span piece(place == nullptr ? dropped.data() : place + at,
                          std::min(piece_bytes, message.bytes - at));
    const auto room = [&](std::size_t size) {
      require(size, piece.size());
      return piece;
    };
    if (!channel.receive(room)) return false;
    at += piece.size();
  }
  return true;
}

}  // namespace sinter::targets::remote
