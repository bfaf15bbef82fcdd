// What a REST request asks for, by its method and path, and the JSON of the two answers that run no model.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "serving/observer.h"
#include "serving/service.h"

namespace tensormill::serving {

// /v1/models/NAME[/versions/N | /labels/L], and then /metadata, a verb such as :predict, or nothing for the status.
struct Route {
  ModelSpec model;
  std::optional<Api> api;
  bool is_metadata = false;
};

// Throws kInvalidArgument for any other.
Route parse_route(std::string_view method, std::string_view path);

std::string status_json(const std::vector<VersionStatus>& versions);
std::string metadata_json(const Servable& model);

}  // namespace tensormill::serving
