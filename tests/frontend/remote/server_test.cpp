#include <gmock/gmock.h>
#include <sinter/sinter.h>

#include <thread>

#include "frontend/core/graph_access.h"
#include "graph/io/graph_json.h"
#include "targets/wire/protocol.h"
#include "tests/support/devices.h"
#include "tests/support/served.h"
#include "tests/support/shell.h"
#include "tests/support/temporary_folder.h"

namespace sinter::tests {
namespace {

namespace remote = targets::remote;
using remote::Message;
using ::testing::HasSubstr;
using Kind = Message::Kind;

/// A client that says whatever it is told to.
struct RawClient {
  explicit RawClient(const Served& served,
                     const remote::Greeting& greeting = {std::string(remote::protocol_version),
                                                         Served::token})
      : channel(remote::transport().connect({.address = served.server->address()}, greeting)) {
    remote::receive(*channel);
  }
  void say(const Message& message) const { remote::send(*channel, message); }
  void upload(std::uint64_t handle, const std::vector<float>& values) const {
    remote::send(*channel, {.kind = Kind::upload, .subject = handle},
                 std::as_bytes(std::span(values)));
  }
  float first_of(std::uint64_t handle) const {
    say({.kind = Kind::download, .subject = handle, .bytes = 4});
    float value = NAN;
    if (const auto answer = remote::receive(*channel))
      remote::receive_contents(*channel, *answer, reinterpret_cast<std::byte*>(&value));
    return value;
  }

  std::unique_ptr<remote::ClientChannel> channel;
};

Message doubling() {
  const Graph graph = trace([](const Tensor& x) { return x * 2; }, {{"x", f32, {4}}});
  return {.kind = Kind::define, .text = ir::graph_to_text(frontend::GraphAccess::get(graph))};
}

TEST(Serving, RefusesAWrongTokenOrVersion) {
  const Served served;
  for (const char* token : {"", "a", "a token for test", "a token for testsa token for tests"})
    EXPECT_EQ(RawClient(served, {"1", token}).channel->finish(), "the token is wrong");
  EXPECT_THAT(RawClient(served, {"0", Served::token}).channel->finish(),
              HasSubstr("client speaks version 0 of the protocol, and the server version 1"));
  for (const auto& [token, cause] :
       {std::pair("", "SINTER_TOKEN"), {"other", "token is wrong"}, {"a\nb", "ASCII"}}) {
    const ChangedSettings changed([shown = token](Settings& wanted) { wanted.token = shown; });
    EXPECT_TRUE(
        fails_with([&] { synchronize(served.device); }, {"cannot use device remote:", cause}));
  }
  EXPECT_TRUE(holds(ones({1}, served.device) + 1, {1}, {2}));
}

TEST(Serving, EndsAClientThatBreaksTheRulesAndGoesOn) {
  const Served served;
  const RawClient honest(served);
  honest.upload(7, {1, 2, 3, 4});
  const auto ending_after = [&](const std::function<void(const RawClient&)>& speak) {
    const RawClient client(served);
    speak(client);
    return client.channel->finish();
  };
  const auto ending_after_bytes = [&](const std::string& bytes) {
    return ending_after([&](const RawClient& client) {
      client.channel->send(std::as_bytes(std::span(bytes)), /*may_wait=*/false);
    });
  };
  const auto ending_with = [&](const Message& message) {
    return ending_after([&](const RawClient& client) {
      client.upload(1, {1});
      client.say(doubling());
      client.say(message);
    });
  };
  EXPECT_THAT(ending_with({.kind = Kind::download, .subject = 7, .bytes = 4}),
              HasSubstr("has no tensor 7"));
  EXPECT_THAT(ending_with({.kind = Kind::download, .subject = 1, .bytes = 8}),
              HasSubstr("has 4 bytes, and not 8"));
  EXPECT_THAT(ending_with({.kind = Kind::run, .inputs = {1}, .outputs = {2}}),
              HasSubstr("too few for f32[4]"));
  EXPECT_THAT(ending_with({.kind = Kind::run, .outputs = {2}}), HasSubstr("as many inputs"));
  EXPECT_THAT(ending_with({.kind = Kind::run, .subject = 3}), HasSubstr("has no graph 3"));
  EXPECT_THAT(ending_with({.kind = Kind::upload, .bytes = 1 << 20}), HasSubstr("cut off"));
  EXPECT_THAT(ending_with({.kind = Kind::upload, .bytes = 8, .text = "a"}),
              HasSubstr("should have 8"));
  EXPECT_THAT(ending_with({.kind = Kind::define, .text = "{}"}), HasSubstr("not a graph file"));
  EXPECT_THAT(ending_after_bytes(remote::encode(doubling()).substr(0, 40)), HasSubstr("cut off"));
  EXPECT_THAT(ending_after_bytes(std::string(remote::most_message_bytes + 1, 'a')),
              HasSubstr("larger than max"));
  EXPECT_EQ(honest.first_of(7), 1);
}

TEST(Serving, RunsNoCodeOfAClientAndReadsNoFile) {
  const Served served;
  const auto ending_with = [&](const std::function<Tensor(const Tensor&)>& function) {
    const Graph graph = trace(function, {{"x", f32, {4}}});
    const RawClient client(served);
    client.say(
        {.kind = Kind::define, .text = ir::graph_to_text(frontend::GraphAccess::get(graph))});
    return client.channel->finish();
  };
  const auto with_kernel = [](const Tensor& x) {
    return call_kernel({.name = "own", .ptx = ".entry own(.param .u64 x, .param .u64 y) { ret; }"},
                       {x}, {{f32, {4}}})[0];
  };
  const auto printing = [](const Tensor& x) {
    debug_print("x", x);
    return x;
  };
  EXPECT_THAT(ending_with(with_kernel), HasSubstr("code of a user's"));
  EXPECT_THAT(ending_with(printing), HasSubstr("a server refuses debug_print"));

  const TemporaryFolder folder;
  const Tensor weight = tensor({5.F, 6.F, 7.F, 8.F});
  save_graph(trace([&](const Tensor& x) { return x * weight; }, {{"x", f32, {4}}}),
             folder / "graph.json");
  const ir::Graph stored = ir::graph_from_text(ir::read_file(folder / "graph.json"));
  ASSERT_EQ(stored.inputs.size(), 2);
  EXPECT_EQ(stored.inputs[1].value, nullptr);
}

TEST(Serving, KeepsClientsApartAndFreesWhatTheyLeave) {
  const std::int64_t before = memory_info(Device::cpu()).active_bytes;
  Served served;
  const Message definition = doubling();
  std::vector<std::jthread> clients;
  clients.reserve(8);
  for (int number = 0; number < 8; ++number) {
    clients.emplace_back([&, number] {
      for (int visit = 0; visit < (is_full_run() ? 125 : 10); ++visit) {
        const RawClient client(served);
        client.upload(1, std::vector<float>(1000, static_cast<float>(number)));
        client.say(definition);
        client.say({.kind = Kind::run, .inputs = {1}, .outputs = {2}});
        EXPECT_EQ(client.first_of(2), 2 * number);
        // It is cut off in the middle of a call.
        if (visit % 2 == 0) client.say({.kind = Kind::upload, .subject = 3, .bytes = 1 << 20});
      }
    });
  }
  clients.clear();
  served.server.reset();
  EXPECT_EQ(memory_info(Device::cpu()).active_bytes, before);
}

TEST(Serving, NeedsTlsBeyondTheLoopbackAddress) {
  for (const char* address : {"0.0.0.0:0", "[::]:0", "127.0.0.1.example:0"})
    EXPECT_TRUE(
        fails_with([&] { const Server server({.listen = address}); }, {address, "needs TLS"}));
  const TemporaryFolder folder;
  for (const std::string name : {"own", "other"}) {
    ASSERT_EQ(run_in(folder.path(),
                     "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
                     " -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout " +
                         name + ".key -out " + name + ".pem")
                  .status,
              0);
  }
  ServerOptions options{.listen = "127.0.0.1:0",
                        .device = Device::cpu(),
                        .certificate = folder / "own.pem",
                        .key = folder / "other.key"};
  EXPECT_TRUE(fails_with([&] { const Server server(options); }, {"no pair"}));
  options.key = folder / "own.key";
  const Server server(options);
  const auto compute_trusting = [&](const std::string& authorities) {
    const ChangedSettings changed([&](Settings& wanted) {
      wanted.token = server.token();
      wanted.tls_authorities = authorities;
    });
    return (ones({}, Device::remote(server.address())) + 1).item<int>();
  };
  EXPECT_TRUE(fails_with([&] { compute_trusting(""); }, {"without TLS"}));
  EXPECT_TRUE(fails_with([&] { compute_trusting(folder / "other.pem"); }, {"with TLS"}));
  EXPECT_EQ(compute_trusting(folder / "own.pem"), 2);
}

}  // namespace
}  // namespace sinter::tests
