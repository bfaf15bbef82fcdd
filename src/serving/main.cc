// tensormill_model_server: loads the models, opens the ports, and serves until SIGTERM or SIGINT.
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/address.h"
#include "base/file_system.h"
#include "base/thread_pool.h"
#include "serving/flags.h"
#include "serving/local_folder.h"
#include "serving/log.h"
#include "serving/metrics.h"
#include "serving/url_store.h"

namespace tensormill::serving {
namespace {

// The manager has logged each model that failed, and it serves the others.
void configure(Manager& manager, std::vector<ModelConfig> models) try {
  manager.configure(std::move(models), Manager::Author::kOperator);
} catch (const Error&) {
  log_line("Some models are not served as the config says");
}

// Applies the file whenever its text changes. One that cannot be read or parsed changes nothing.
[[noreturn]] void poll_config(Manager& manager, const std::string& path, Duration period, std::string text) {
  std::string last_complaint;
  while (true) {
    std::this_thread::sleep_for(period);
    try {
      std::string latest = InputFile(path).read_all();
      if (latest != text) configure(manager, parse_model_config(latest, path));
      text = std::move(latest);
      last_complaint.clear();
    } catch (const Error& error) {
      if (std::exchange(last_complaint, error.what()) != error.what()) log_line("{}", error.what());
    }
  }
}

void load_models(Manager& manager, const ServerOptions& options, std::string& config_text) {
  const std::string& path = options.model_config_file;
  if (path.empty()) return configure(manager, {options.model});
  config_text = InputFile(path).read_all();
  configure(manager, parse_model_config(config_text, path));
}

// Takes SIGTERM and SIGINT on a thread of its own. Until there may be requests to finish, either ends the process at
// once. Its default action would leave the copies of remote versions behind, and spare a container's first process.
class StopSignal {
 public:
  StopSignal() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    std::thread([this] { take(); }).detach();
  }

  void defer() { is_deferred_ = true; }
  void wait() const { has_come_.wait(false); }

 private:
  void take() {
    int signal = 0;
    sigwait(&signals_, &signal);
    has_come_ = true;
    if (is_deferred_) return has_come_.notify_one();
    LocalFolder::remove_all_copies();
    pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
    std::raise(signal);
    std::_Exit(128 + signal);
  }

  sigset_t signals_{};
  std::atomic<bool> is_deferred_;
  std::atomic<bool> has_come_;
};

[[noreturn]] void serve(const ServerOptions& options) {
  static StopSignal stop_signal;  // Before any other thread starts.
  std::signal(SIGPIPE, SIG_IGN);
  parallel_for(thread_count(), [](int64_t) {});  // The pool's threads must not inherit a loader's low priority.

  if (!options.python_for_urls.empty()) read_urls_with(options.python_for_urls);

  const std::unique_ptr<Metrics> metrics = make_metrics();
  const Loader loader(options.loader, *metrics);
  Manager manager(options.manager, loader, *metrics);
  std::string config_text;
  load_models(manager, options, config_text);
  stop_signal.defer();

  std::vector<std::unique_ptr<FrontEnd>> front_ends;
  if (options.grpc.port != 0 || !options.grpc.socket_path.empty()) {
    front_ends.push_back(start_grpc_server(options.grpc, manager));
  }
  if (options.rest.port != 0) {
    front_ends.push_back(start_rest_server(manager, *metrics, options.rest));
    log_line("Serving REST on {}", to_string(Address{options.rest.host, options.rest.port}));
  }
  if (!options.model_config_file.empty() && options.config_poll_period > Duration::zero()) {
    std::thread([&] {
      poll_config(manager, options.model_config_file, options.config_poll_period, config_text);
    }).detach();
  }
  log_line("Started");

  stop_signal.wait();
  manager.begin_stopping();
  log_line("Stopping");
  std::this_thread::sleep_for(options.shutdown_delay);
  const Clock::time_point deadline = Clock::now() + options.shutdown_timeout;
  std::vector<std::jthread> draining;
  draining.reserve(front_ends.size());
  for (const auto& front_end : front_ends) draining.emplace_back([&] { front_end->drain(deadline); });
  draining.clear();
  LocalFolder::remove_all_copies();
  std::_Exit(EXIT_SUCCESS);  // A load may be under way, and nothing is left to save.
}

}  // namespace
}  // namespace tensormill::serving

int main(int argc, char** argv) try {
  if (const auto options = tensormill::serving::parse_flags({argv + 1, argv + argc})) {
    tensormill::serving::serve(*options);
  }
  return EXIT_SUCCESS;
} catch (...) {
  tensormill::serving::log_line("tensormill_model_server: {}", tensormill::current_error().what());
  return EXIT_FAILURE;
}
