#pragma once

#include <optional>

#include "graph/graph.h"
#include "targets/wire/message.h"
#include "targets/wire/transport.h"

/// What both ends of a connection do alike.
namespace sinter::targets::remote {

/// While it is set, each run on this thread waits, and leaves its server's profile there.
inline constinit thread_local std::string* wanted_profile = nullptr;

/// Opens the module. Throws if it is not there.
const Transport& transport();

/// Whether "HOST:PORT" is on this machine for certain.
bool is_loopback(std::string_view address);
/// Throws unless it can be sent as a header.
void check_token(std::string_view token);
/// Throws, naming the node, for what a server does not do for others.
void check_servable(const ir::Graph& graph);

// These give false, or nothing, if the channel has ended.
bool send(Channel& channel, const Message& message);
bool send(Channel& channel, Message message, std::span<const std::byte> contents);
std::optional<Message> receive(Channel& channel);
/// The contents that were sent with `message`. Without a `place` for them, they are dropped.
bool receive_contents(Channel& channel, const Message& message, std::byte* place);

}  // namespace sinter::targets::remote
