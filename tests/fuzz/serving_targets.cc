// What a model server reads: its clients' bytes, and its config files. JSON bodies are among the formats' targets.
#include <nghttp2/nghttp2.h>
#include <sys/socket.h>
#include <zlib.h>

#include <array>

#include "formats/tensor_proto.h"
#include "serving/config.h"
#include "serving/grpc/connection.h"
#include "serving/rest/routes.h"
#include "serving/rpc_messages.h"
#include "target.h"

namespace tensormill::fuzz {
namespace {

using namespace serving;

constexpr const char* kMethod = "/a.Service/Echo";
constexpr int kMostRequestBytes = 64 << 10;

std::string big_endian(size_t number, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(number >> (8 * bytes));
  return text;
}

std::string frame(int type, int flags, int stream, const std::string& payload) {
  return big_endian(payload.size(), 3) + big_endian(type, 1) + big_endian(flags, 1) + big_endian(stream, 4) + payload;
}

// The start of a connection, and one call whose message is in two frames.
std::string call_with(const std::string& encoding, const std::string& message) {
  const auto header = [](const std::string& name, const std::string& value) {
    return '\0' + big_endian(name.size(), 1) + name + big_endian(value.size(), 1) + value;
  };
  const std::string headers = header(":method", "POST") + header(":scheme", "http") + header(":authority", "a") +
                              header(":path", kMethod) + header("content-type", "application/grpc") +
                              header("grpc-encoding", encoding) + header("grpc-timeout", "250m");
  const std::string data = big_endian(encoding == "identity" ? 0 : 1, 1) + big_endian(message.size(), 4) + message;
  return NGHTTP2_CLIENT_MAGIC + frame(NGHTTP2_SETTINGS, 0, 0, "") +
         frame(NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, headers) + frame(NGHTTP2_DATA, 0, 1, data.substr(0, 3)) +
         frame(NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, data.substr(3));
}

Seeds connection_seeds() {
  const std::array<Bytef, 40> plain{};
  std::array<Bytef, 40> deflated{};
  uLongf size = deflated.size();
  compress(deflated.data(), &size, plain.data(), plain.size());
  return {call_with("identity", "abc") + frame(NGHTTP2_PING, 0, 0, "12345678"),
          call_with("deflate", {deflated.begin(), deflated.begin() + size})};
}

struct EchoHost final : GrpcHost {
  bool has_method(std::string_view path) const override { return path == kMethod; }

  void admit(std::shared_ptr<GrpcCall> call) override try {
    call->reply(std::string(call->message(kMostRequestBytes)));
    has_echoed = true;
  } catch (const Error& error) {
    call->reply(error);
  }

  bool has_echoed = false;
};

// The dispatcher never watches the connection, so all of it runs on this thread.
void serve_connection(std::string_view input) {
  constexpr size_t kPacketBytes = 100;
  static auto* const dispatcher = new Dispatcher({.running = 1});
  EchoHost host;
  host.limits.max_receive_message_length = kMostRequestBytes;
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  const Descriptor client(ends[0]);
  const auto connection = std::make_shared<GrpcConnection>(Channel(Descriptor(ends[1]), nullptr), host, *dispatcher);
  for (size_t offset = 0; offset < input.size(); offset += kPacketBytes) {
    const std::string_view packet = input.substr(offset, kPacketBytes);
    send(client.get(), packet.data(), packet.size(), MSG_NOSIGNAL);
    connection->on_ready(0);
    for (std::array<char, 4096> reply; recv(client.get(), reply.data(), reply.size(), 0) > 0;) continue;
  }
  connection->tend(Clock::now());
  connection->end();
  if (host.load.calls != 0 || host.load.request_bytes != 0 || host.load.reply_bytes != 0) {
    throw internal_error("A closed connection still counts towards the load");
  }
  if (!host.has_echoed) throw invalid_argument("No call was answered");
}

struct EchoModel final : Servable {
  const std::string& name() const override { return text; }
  int64_t version() const override { return 1; }
  const Signatures& signatures() const override { throw unimplemented("It has no signatures"); }
  const SignatureRunner& signature(const std::string& /*name*/) const override { throw not_found("It has none"); }
  const std::string& serialized_signatures() const override { return text; }

  void predict(PredictCall call, serving::Completion<NamedTensors> done) const override { done(call.inputs); }

  void classify(ExampleCall call, serving::Completion<Classifications> done) const override {
    done(Classifications{.labels = call.examples.reshaped({call.examples.size(), 1})});
  }

  void regress(ExampleCall call, serving::Completion<Tensor> done) const override {
    done(Tensor::filled(DType::kFloat32, call.examples.dims(), 0));
  }

  std::string text;
};

Seeds request_seeds() {
  proto::PredictRequest predict;
  predict.mutable_model_spec()->set_name("m");
  predict.mutable_model_spec()->mutable_version()->set_value(1);
  for (const ElementForm form : {ElementForm::kListed, ElementForm::kPacked}) {
    proto::TensorEntry& input = *predict.add_inputs();
    input.set_key(std::to_string(predict.inputs_size()));
    to_proto(Tensor::filled(DType::kFloat32, {2, 1}, 3), form, *input.mutable_value());
  }
  to_proto(Tensor::scalar<std::string>("abc").reshaped({1}), *predict.add_inputs()->mutable_value());

  proto::ExampleRequest classify;
  classify.mutable_model_spec()->set_name("m");
  classify.mutable_input()->mutable_example_list_with_context()->set_context("context");
  classify.mutable_input()->mutable_example_list_with_context()->add_examples("example");

  std::array<proto::PredictionLog, 2> logs;
  logs[0].mutable_predict_log()->set_request(predict.SerializeAsString());
  logs[1].mutable_classify_log()->set_request(classify.SerializeAsString());
  return {logs[0].SerializeAsString(), logs[1].SerializeAsString()};
}

// A record of a warm-up file, which holds the request of any method.
void answer_request(std::string_view record) {
  struct Call final : Rpc {
    void reply(Outcome<std::string> response) override { outcome = std::move(response); }

    Outcome<std::string> outcome;
  };
  const LoggedRequest logged = parse_prediction_log(record);
  const ServableHandle model = std::make_shared<EchoModel>();
  Call call;
  call.request = logged.bytes;
  call.options.most_request_bytes = kMostRequestBytes;
  infer(logged.api, call, [&](const ModelSpec& /*spec*/) { return ServableHandle(model); });
  if (const Error* error = std::get_if<Error>(&call.outcome)) throw Error(*error);
}

void parse_request_line(std::string_view line) {
  const size_t space = line.find(' ');
  parse_route(line.substr(0, space), line.substr(space + 1));
}

Seeds route_seeds() { return {"POST /v1/models/a%2Fb/versions/12:predict", "GET /v1/models/m/labels/new/metadata"}; }

Seeds model_config_seeds() {
  return {R"(model_config_list { config { name: "m" base_path: "/m" model_platform: "tensorflow"
    model_version_policy { specific { versions: [1, 2] } } version_labels { key: "new" value: 2 } } })"};
}

Seeds batching_seeds() {
  return {R"(max_batch_size { value: 8 } enable_large_batch_splitting { value: true }
    max_execution_batch_size { value: 4 } allowed_batch_sizes: [2, 4] batch_timeout_micros { value: 9 })"};
}

void define_targets() {
  targets()["grpc_connection"] = {connection_seeds, serve_connection};
  targets()["grpc_request"] = {request_seeds, answer_request};
  targets()["rest_route"] = {route_seeds, parse_request_line};
  targets()["model_config"] = {model_config_seeds, [](std::string_view text) { parse_model_config(text, kFolder); },
                               true};
  targets()["batching_config"] = {batching_seeds, [](std::string_view text) { read_batching_options(file_with(text)); },
                                  true};
}

const TargetFamily kFamily(define_targets);

}  // namespace
}  // namespace tensormill::fuzz
