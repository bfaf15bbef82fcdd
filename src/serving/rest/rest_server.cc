#include "serving/rest/rest_server.h"

#include <algorithm>
#include <utility>

#include "base/cores.h"
#include "serving/rest/http_server.h"
#include "serving/rest/inference.h"
#include "serving/rest/routes.h"

namespace tensormill::serving {
namespace {

constexpr int kCoresPerSocketThread = 4;

using Exchange = std::shared_ptr<HttpExchange>;

HttpOptions http_options(const RestOptions& options) {
  if (options.timeout.count() <= 0) throw invalid_argument("--rest_api_timeout_in_ms must be above zero");
  HttpOptions http{.host = options.host,
                   .port = options.port,
                   .tls = options.tls,
                   .threads = std::max(1, available_cores() / kCoresPerSocketThread),
                   .timeout = options.timeout,
                   .headers = {{"X-Content-Type-Options", "nosniff"}}};
  if (options.allows_cors) {
    http.headers.insert(http.headers.end(), {{"Access-Control-Allow-Origin", "*"},
                                             {"Access-Control-Allow-Methods", "GET, POST"},
                                             {"Access-Control-Allow-Headers", "Content-Type, Content-Encoding"}});
  }
  return http;
}

// Whatever runs a model goes to a worker. So probes, status and metrics are answered however busy the models are.
class RestServer final : public FrontEnd {
 public:
  RestServer(const Service& service, Metrics& metrics, const RestOptions& options)
      : service_(service),
        metrics_(metrics),
        options_(options),
        workers_(options.queue),
        http_(HttpServer::start(http_options(options), [this](const Exchange& exchange) { handle(exchange); })) {}

  void drain(Clock::time_point deadline) override { http_->drain(deadline); }

 private:
  void handle(const Exchange& exchange) {
    try {
      const HttpRequest& request = exchange->request;
      if (!request.path.starts_with("/v1/")) return exchange->respond(monitoring_response(request));
      if (request.method == "OPTIONS") return exchange->respond(preflight_response(request));
      const Route route = parse_route(request.method, request.path);
      if (route.api) return enqueue(route.model, *route.api, exchange);
      exchange->respond({.body = route.is_metadata ? metadata_json(*service_.find(route.model))
                                                   : status_json(service_.status(route.model))});
    } catch (...) {
      exchange->respond(error_response(current_error()));
    }
  }

  HttpResponse monitoring_response(const HttpRequest& request) const {
    if (request.method == "GET" || request.method == "HEAD") {
      if (request.path == "/readyz" && !service_.is_ready()) {
        throw Error(Code::kUnavailable, "The server is stopping, or has no model available");
      }
      if (request.path == "/readyz" || request.path == "/livez") return {.body = R"({"status":"ok"})"};
      if (!options_.metrics_path.empty() && request.path == options_.metrics_path) {
        return {.body = metrics_.prometheus_text(), .content_type = "text/plain; version=0.0.4; charset=utf-8"};
      }
    }
    throw not_found("There is no route {} {}. Models are under /v1/models/", request.method, request.path);
  }

  static HttpResponse preflight_response(const HttpRequest& request) {
    if (request.origin.starts_with("http://") || request.origin.starts_with("https://")) return {.body = "{}"};
    throw invalid_argument("OPTIONS needs an Origin header that starts with http:// or https://");
  }

  void enqueue(const ModelSpec& spec, Api api, const Exchange& exchange) {
    if (exchange->request.is_late) {
      reply(spec.name, api, exchange)(Error(Code::kUnavailable, "The server is stopping"));
    } else if (!workers_.push([this, spec, api, exchange] { run(spec, api, exchange); })) {
      reply(spec.name, api, exchange)(overloaded());
    }
  }

  void run(const ModelSpec& spec, Api api, const Exchange& exchange) const {
    const Completion<std::string> done = reply(spec.name, api, exchange);
    try {
      infer(*service_.find(spec), api, exchange->request, exchange->request.start + options_.timeout, done);
    } catch (...) {
      done(current_error());
    }
  }

  // A batch may call it after this server is gone.
  Completion<std::string> reply(const std::string& name, Api api, const Exchange& exchange) const {
    return [&metrics = metrics_, model = service_.has_model(name) ? name : "", api,
            exchange](Outcome<std::string> text) {
      const Error* error = std::get_if<Error>(&text);
      metrics.on_request(model, api, Entrypoint::kRest, failure_of(text), Clock::now() - exchange->request.start);
      exchange->respond(error ? error_response(*error) : HttpResponse{.body = std::move(std::get<std::string>(text))});
    };
  }

  const Service& service_;
  Metrics& metrics_;
  const RestOptions options_;
  Dispatcher workers_;
  const std::unique_ptr<HttpServer> http_;  // Last, since its threads use all the others.
};

}  // namespace

std::unique_ptr<FrontEnd> start_rest_server(const Service& service, Metrics& metrics, const RestOptions& options) {
  return std::make_unique<RestServer>(service, metrics, options);
}

}  // namespace tensormill::serving
