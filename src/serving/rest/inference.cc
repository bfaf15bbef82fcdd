#include "serving/rest/inference.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <utility>

#include "formats/byte_stream.h"
#include "formats/json/codec.h"

namespace tensormill::serving {
namespace {

std::string take_text(HttpRequest& request) {
  std::string body = std::move(request.body);
  const std::string encoding = absl::AsciiStrToLower(request.content_encoding);
  if (encoding.empty() || encoding == "identity") return body;
  if (encoding != "gzip") throw invalid_argument("The Content-Encoding '{}' is not gzip", encoding);
  try {
    return decompress(body, Compression::kGzip, kMaxBodyBytes);
  } catch (const Error& error) {
    throw invalid_argument("Cannot inflate the body. {}", error.what());
  }
}

template <typename T, typename Write>
Completion<T> writing(Write write, Completion<std::string> done) {
  return [write, done = std::move(done)](Outcome<T> outcome) { done(transformed(std::move(outcome), write)); };
}

// An input with a default is read only if the request has it.
std::map<std::string, DType> dtypes_to_read(const SignatureRunner& signature, const JsonRequest& request) {
  const bool is_unnamed = signature.inputs().size() == 1 && request.names().empty();
  std::map<std::string, DType> dtypes;
  for (const SignatureRunner::Port& input : signature.inputs()) {
    if (!input.default_value || is_unnamed || std::ranges::count(request.names(), input.name) > 0) {
      dtypes.emplace(input.name, input.tensor.dtype());
    }
  }
  return dtypes;
}

void predict(const Servable& model, JsonRequest request, Clock::time_point deadline, Completion<std::string> done) {
  PredictCall call{.signature = request.signature_name(), .deadline = deadline};
  call.inputs = request.tensors(dtypes_to_read(model.signature(call.signature), request));
  const auto write = [form = request.form()](const NamedTensors& outputs) { return json_reply(outputs, form); };
  model.predict(std::move(call), writing<NamedTensors>(write, std::move(done)));
}

void score(const Servable& model, Api api, JsonExamples request, Clock::time_point deadline,
           Completion<std::string> done) {
  ExampleCall call{std::move(request.signature_name), std::move(request.serialized), deadline};
  if (api == Api::kRegress) return model.regress(std::move(call), writing<Tensor>(json_regressions, std::move(done)));
  const auto write = [](const Classifications& result) { return json_classifications(result.labels, result.scores); };
  model.classify(std::move(call), writing<Classifications>(write, std::move(done)));
}

}  // namespace

void infer(const Servable& model, Api api, HttpRequest& request, Clock::time_point deadline,
           const Completion<std::string>& done) {
  try {
    if (Clock::now() >= deadline) throw deadline_exceeded("The request timed out before its turn came");
    if (api == Api::kPredict) return predict(model, JsonRequest(take_text(request)), deadline, done);
    score(model, api, parse_json_examples(take_text(request)), deadline, done);
  } catch (...) {
    done(current_error());
  }
}

}  // namespace tensormill::serving
