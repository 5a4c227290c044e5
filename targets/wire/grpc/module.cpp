#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "targets/wire/transport.h"

// This spells out the stubs that protoc would write for one stream each way, but of plain bytes, so
// that a tensor is copied straight to its place.
namespace sinter::targets::remote {
namespace {

using grpc::ByteBuffer;
using grpc::internal::RpcMethod;

constexpr const char* method_name = "/sinter.Device/Session";
constexpr const char* version_key = "sinter-protocol";
constexpr const char* token_key = "sinter-token";
/// What may be on its way, so that a distant server does not hold up its client.
constexpr int window_bytes = 16 << 20;
constexpr int waiting_bytes = 1 << 20;
constexpr int ping_milliseconds = 5'000;
/// For answers that are still on their way when a server closes.
constexpr std::chrono::milliseconds last_words(200);
/// Longer than a client's patience, since it may be stopped in a debugger.
constexpr int server_patience_milliseconds = 60'000;

template <class Stream, class Base>
class StreamChannel : public Base {
 public:
  bool send(std::span<const std::byte> message, bool may_wait) override {
    const grpc::Slice slice(message.data(), message.size());
    return stream->Write(ByteBuffer(&slice, 1),
                         may_wait ? grpc::WriteOptions().set_buffer_hint() : grpc::WriteOptions());
  }

  bool receive(const Channel::Room& room) override {
    ByteBuffer message;
    std::vector<grpc::Slice> slices;
    if (!stream->Read(&message) || !message.Dump(&slices).ok()) return false;
    const std::span<std::byte> place = room(message.Length());
    auto* next = reinterpret_cast<unsigned char*>(place.data());
    for (const grpc::Slice& slice : slices) next = std::copy(slice.begin(), slice.end(), next);
    return true;
  }

  Stream* stream = nullptr;
};

using ClientStream = grpc::ClientReaderWriter<ByteBuffer, ByteBuffer>;
using ServerStream = grpc::ServerReaderWriter<ByteBuffer, ByteBuffer>;

class GrpcClient final : public StreamChannel<ClientStream, ClientChannel> {
 public:
  GrpcClient(const Route& route, const Greeting& greeting) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(most_message_bytes);
    arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, window_bytes);
    arguments.SetInt(GRPC_ARG_HTTP2_WRITE_BUFFER_SIZE, waiting_bytes);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, ping_milliseconds);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, silence_seconds * 1000 - ping_milliseconds);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    // This is also how long connecting may take.
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, silence_seconds * 1000);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    // A proxy would see the token.
    if (!route.uses_tls) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel_ = grpc::CreateCustomChannel(
        "dns:///" + route.address,
        route.uses_tls ? grpc::SslCredentials({.pem_root_certs = route.authorities})
                       : grpc::InsecureChannelCredentials(),
        arguments);
    context_.AddMetadata(version_key, greeting.version);
    context_.AddMetadata(token_key, greeting.token);
    owned_.reset(grpc::internal::ClientReaderWriterFactory<ByteBuffer, ByteBuffer>::Create(
        channel_.get(), RpcMethod(method_name, RpcMethod::BIDI_STREAMING), &context_));
    stream = owned_.get();
  }
  GrpcClient(const GrpcClient&) = delete;
  GrpcClient& operator=(const GrpcClient&) = delete;
  ~GrpcClient() override {
    if (is_finished_) return;
    context_.TryCancel();
    finish();
  }

  std::string finish() override {
    is_finished_ = true;
    stream->WritesDone();
    for (ByteBuffer unread; stream->Read(&unread);) unread.Clear();
    const grpc::Status status = stream->Finish();
    if (status.error_code() == grpc::UNIMPLEMENTED) return "it is not a server of Sinter's";
    return status.ok() ? "the stream has ended" : status.error_message();
  }

 private:
  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  std::unique_ptr<ClientStream> owned_;
  bool is_finished_ = false;
};

grpc::StatusCode code_of(Ending::Kind kind) {
  switch (kind) {
    case Ending::Kind::finished: return grpc::OK;
    case Ending::Kind::unknown_client: return grpc::UNAUTHENTICATED;
    case Ending::Kind::refused: return grpc::FAILED_PRECONDITION;
    case Ending::Kind::closing: break;
  }
  return grpc::UNAVAILABLE;
}

class Service final : public grpc::Service {
 public:
  explicit Service(Handler handler) : handler_(std::move(handler)) {
    using Method = grpc::internal::BidiStreamingHandler<Service, ByteBuffer, ByteBuffer>;
    AddMethod(new grpc::internal::RpcServiceMethod(method_name, RpcMethod::BIDI_STREAMING,
                                                   new Method(&Service::serve, this)));
  }

 private:
  grpc::Status serve(grpc::ServerContext* context, ServerStream* stream) {
    const auto said = [&](const char* key) {
      const auto found = context->client_metadata().find(key);
      if (found == context->client_metadata().end()) return std::string();
      return std::string(found->second.data(), found->second.size());
    };
    StreamChannel<ServerStream, Channel> channel;
    channel.stream = stream;
    const Ending ending = handler_({said(version_key), said(token_key)}, channel);
    return {code_of(ending.kind), ending.cause};
  }

  Handler handler_;
};

class GrpcListener final : public Listener {
 public:
  GrpcListener(const Route& route, Handler handler) : service_(std::move(handler)) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::SslServerCredentialsOptions tls;
    tls.pem_key_cert_pairs.push_back({route.key, route.certificate});
    grpc::ServerBuilder builder;
    builder.AddListeningPort(
        route.address,
        route.uses_tls ? grpc::SslServerCredentials(tls) : grpc::InsecureServerCredentials(),
        &port_);
    builder.RegisterService(&service_);
    builder.SetMaxReceiveMessageSize(most_message_bytes);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(2 * most_clients));
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // A compressed message would unfold before its size is checked.
    for (const auto algorithm : {GRPC_COMPRESS_DEFLATE, GRPC_COMPRESS_GZIP})
      builder.SetCompressionAlgorithmSupportStatus(algorithm, false);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, window_bytes);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, server_patience_milliseconds);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, server_patience_milliseconds);
    server_ = builder.BuildAndStart();
  }
  GrpcListener(const GrpcListener&) = delete;
  GrpcListener& operator=(const GrpcListener&) = delete;
  ~GrpcListener() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + last_words);
  }

  bool is_listening() const { return server_ != nullptr; }
  int port() const override { return port_; }
  void report_closing() override { server_->GetHealthCheckService()->Shutdown(); }

 private:
  Service service_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

std::unique_ptr<ClientChannel> connect_to(const Route& route, const Greeting& greeting) {
  return std::make_unique<GrpcClient>(route, greeting);
}

std::unique_ptr<Listener> listen_at(const Route& route, Handler handler) {
  auto listener = std::make_unique<GrpcListener>(route, std::move(handler));
  return listener->is_listening() ? std::move(listener) : nullptr;
}

}  // namespace

extern "C"
    [[gnu::visibility("default")]] const Transport sinter_remote_transport{connect_to, listen_at};

}  // namespace sinter::targets::remote
