#include "serving/rest/routes.h"

#include <absl/status/status.h>

#include <charconv>
#include <utility>

#include "formats/json/codec.h"
#include "formats/messages.h"
#include "serving/rest/http_server.h"

namespace tensormill::serving {
namespace {

bool take(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix)) return false;
  path.remove_prefix(prefix.size());
  return true;
}

std::string take_name(std::string_view& path) {
  const std::string_view name = path.substr(0, path.find_first_of("/:"));
  path.remove_prefix(name.size());
  return percent_decoded(name);
}

int64_t parse_version(const std::string& text) {
  int64_t version = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), version);
  if (error != std::errc() || stop != text.data() + text.size() || version < 0) {
    throw invalid_argument("The version '{}' is not a whole number", text);
  }
  return version;
}

std::string_view state_name(VersionStatus::State state) {
  constexpr std::string_view kNames[] = {"UNKNOWN", "START", "LOADING", "AVAILABLE", "UNLOADING", "END"};
  return kNames[static_cast<int>(state) / 10];
}

}  // namespace

Route parse_route(std::string_view method, std::string_view path) {
  const auto malformed = [&] {
    return invalid_argument(
        "Malformed request: {} {}. With M for /v1/models/NAME[/versions/N | /labels/L], the routes are GET M, "
        "GET M/metadata, POST M:predict, POST M:classify and POST M:regress",
        method, path);
  };
  Route route;
  std::string_view rest = path;
  if (take(rest, "/v1/models/")) route.model.name = take_name(rest);
  if (route.model.name.empty()) throw malformed();
  if (take(rest, "/versions/")) {
    route.model.version = parse_version(take_name(rest));
  } else if (take(rest, "/labels/")) {
    route.model.label = take_name(rest);
    if (route.model.label.empty()) throw malformed();
  }

  route.is_metadata = rest == "/metadata";
  if (method == "GET" && (route.is_metadata || rest.empty())) return route;
  constexpr std::pair<std::string_view, Api> kVerbs[] = {
      {":predict", Api::kPredict}, {":classify", Api::kClassify}, {":regress", Api::kRegress}};
  for (const auto& [verb, api] : kVerbs) {
    if (rest == verb) route.api = api;
  }
  if (method != "POST" || !route.api) throw malformed();
  return route;
}

std::string status_json(const std::vector<VersionStatus>& versions) {
  std::string list;
  for (const auto& [version, state, error] : versions) {
    const auto code = error ? static_cast<absl::StatusCode>(error->code()) : absl::StatusCode::kOk;
    list += fmt::format(R"({}{{"version":"{}","state":"{}","status":{{"error_code":"{}","error_message":{}}}}})",
                        list.empty() ? "" : ",", version, state_name(state), absl::StatusCodeToString(code),
                        json_text(error ? error->what() : ""));
  }
  return fmt::format(R"({{"model_version_status":[{}]}})", list);
}

std::string metadata_json(const Servable& model) {
  return fmt::format(
      R"({{"model_spec":{{"name":{},"signature_name":"","version":"{}"}},"metadata":{{"signature_def":{}}}}})",
      json_text(model.name()), model.version(),
      message_json("tensorflow.serving.SignatureDefMap", model.serialized_signatures()));
}

}  // namespace tensormill::serving
