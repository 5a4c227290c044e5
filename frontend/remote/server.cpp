#include <sinter/runtime.h>
#include <sinter/server.h>
#include <sinter/settings.h>

#include <atomic>
#include <chrono>
#include <random>
#include <thread>

#include "frontend/remote/session.h"
#include "graph/io/file.h"
#include "graph/support/fail.h"
#include "targets/target.h"

namespace sinter {
namespace {

namespace remote = targets::remote;
using namespace std::chrono_literals;

std::string new_token() {
  std::random_device source("/dev/urandom");
  return text("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

/// Its time does not tell how much of a guess is right.
bool is_same_secret(std::string_view guess, std::string_view secret) {
  std::size_t differences = guess.size() ^ secret.size();
  for (std::size_t i = 0; i < guess.size(); ++i)
    differences |= static_cast<unsigned char>(guess[i] ^ secret[i % secret.size()]);
  return differences == 0;
}

remote::Route route_for(const ServerOptions& options) {
  const std::string& address = options.listen;
  std::ignore = Device::remote(address.ends_with(":0") ? address + "1" : address);
  remote::Route route{.address = address, .uses_tls = !options.certificate.empty()};
  if (options.certificate.empty() != options.key.empty())
    fail("TLS needs both a certificate and its key");
  if (route.uses_tls) {
    route.certificate = ir::read_file(options.certificate);
    route.key = ir::read_file(options.key);
  } else if (!remote::is_loopback(address)) {
    fail("other machines can reach it, so it needs TLS: give a certificate and its key");
  }
  return route;
}

/// Counts one more while it lives.
class Counted {
 public:
  explicit Counted(std::atomic<int>& count) : count_(count), number_(++count) {}
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }
  int number() const { return number_; }

 private:
  std::atomic<int>& count_;
  int number_;
};

}  // namespace

struct Server::State {
  remote::Ending serve(const remote::Greeting& greeting, remote::Channel& channel);

  Device device;
  remote::Message welcome;
  std::string address;
  std::string token;
  std::atomic<int> clients = 0;
  std::atomic<int> at_work = 0;
  std::atomic<std::uint64_t> requests = 0;
  std::atomic<bool> is_closing = false;
  std::unique_ptr<remote::Listener> listener;
};

remote::Ending Server::State::serve(const remote::Greeting& greeting,
                                    remote::Channel& channel) try {
  using Kind = remote::Ending::Kind;
  if (!is_same_secret(greeting.token, token)) return {Kind::unknown_client, "the token is wrong"};
  if (greeting.version != remote::protocol_version) {
    fail("the client speaks version {} of the protocol, and the server version {}",
         greeting.version, remote::protocol_version);
  }
  const Counted client(clients);
  if (client.number() > remote::most_clients)
    fail("the server has its limit of {} clients", remote::most_clients);

  frontend::Session session(device, channel);
  if (!is_closing) remote::send(channel, welcome);
  for (bool may_end = true; !(may_end && is_closing);) {
    const std::optional<remote::Message> request = remote::receive(channel);
    if (!request) return {};
    const Counted working(at_work);
    ++requests;
    may_end = session.handle(*request);
  }
  return {Kind::closing, "the server is shutting down"};
} catch (const std::exception& error) {
  constexpr std::size_t longest = 1000;  // It travels in a header.
  return {remote::Ending::Kind::refused, std::string(error.what()).substr(0, longest)};
}

Server::Server(const ServerOptions& options) try : state_(std::make_unique<State>()) {
  State& state = *state_;
  const remote::Route route = route_for(options);
  state.device = options.device ? *options.device : default_device();
  if (ir::traits_of(state.device).is_remote) fail("its own device is {}", state.device);
  targets::target_for(state.device);
  const passes::WeightForms forms = targets::weight_forms_for(state.device);
  state.welcome = {.kind = remote::Message::Kind::answer,
                   .text = text("{}: {}", state.device,
                                targets::family_of(state.device).summary(state.device.index())),
                   .sizes = {static_cast<std::uint64_t>(forms.layout),
                             static_cast<std::uint64_t>(forms.products)}};
  state.token = !options.token.empty()      ? options.token
                : !settings().token.empty() ? settings().token
                                            : new_token();
  remote::check_token(state.token);
  state.listener = remote::transport().listen(route, std::bind_front(&State::serve, &state));
  if (!state.listener) {
    fail("the address is in use or is not this machine's{}",
         route.uses_tls ? ", or the certificate and key are no pair of PEM files" : "");
  }
  state.address =
      text("{}:{}", route.address.substr(0, route.address.rfind(':')), state.listener->port());
} catch (const Error& error) {
  fail("cannot serve at {}: {}", options.listen, error.what());
}

Server::~Server() {
  State& state = *state_;
  state.is_closing = true;
  state.listener->report_closing();
  // A client that is quiet for a moment has nothing under way.
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  for (int quiet = 0;
       state.clients != 0 && quiet < 20 && std::chrono::steady_clock::now() < deadline;) {
    const std::uint64_t requests = state.requests;
    std::this_thread::sleep_for(10ms);
    quiet = state.at_work == 0 && state.requests == requests ? quiet + 1 : 0;
  }
  state.listener.reset();
}

const std::string& Server::address() const {
  return state_->address;
}
const std::string& Server::token() const {
  return state_->token;
}

}  // namespace sinter
