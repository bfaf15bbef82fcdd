// The command line of tensormill_model_server, which takes TensorFlow Serving's flags.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "serving/config.h"
#include "serving/grpc/grpc_server.h"
#include "serving/loader.h"
#include "serving/manager.h"
#include "serving/rest/rest_server.h"

namespace tensormill::serving {

struct ServerOptions {
  ModelConfig model;  // Unless there is a config file.
  std::string model_config_file;
  Duration config_poll_period{};  // Zero to read it once.
  std::string python_for_urls;
  ManagerOptions manager;
  LoaderOptions loader;
  GrpcOptions grpc;
  RestOptions rest;
  Duration shutdown_delay{};
  Duration shutdown_timeout{};
};

// It reads the config files that the flags name, but for that of the models, and sets the engine's thread count. So it
// must come before any other use of the engine. It gives nothing once it has answered --help or --version.
std::optional<ServerOptions> parse_flags(std::span<char* const> arguments);

}  // namespace tensormill::serving
