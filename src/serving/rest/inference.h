// Predict, classify and regress from JSON to JSON.
#pragma once

#include <string>

#include "serving/observer.h"
#include "serving/rest/http_server.h"
#include "serving/service.h"

namespace tensormill::serving {

// Uses up the request's body. Every failure goes to `done`, which is called as the model calls a Completion.
void infer(const Servable& model, Api api, HttpRequest& request, Clock::time_point deadline,
           const Completion<std::string>& done);

}  // namespace tensormill::serving
