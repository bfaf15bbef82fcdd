#include "distributed/task_server.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "base/spare_memory.h"
#include "distributed/cluster_session.h"
#include "distributed/doorway.h"
#include "distributed/key_file.h"
#include "distributed/master_service.h"
#include "distributed/worker.h"

namespace tensormill::distributed {
namespace {

Error stopped() { return {Code::kUnavailable, "The session's server has stopped"}; }

DeviceName task_named(const std::string& job, int index) {
  const DeviceName task{job, 0, index};
  if (index < 0 || DeviceName::parse(to_string(task)) != task) {
    throw invalid_argument("A cluster cannot have task {} of a job named '{}'", index, job);
  }
  return task;
}

}  // namespace

TaskServer::TaskServer(const ServerOptions& options, const Settings& settings)
    : defaults_(options.defaults), tasks_{task_named(options.job, options.task)} {
  const std::string own = to_string(tasks_.front());
  std::map<std::string, Address> addresses;
  for (const auto& [job, tasks] : options.cluster) {
    for (const auto& [index, address] : tasks) {
      const DeviceName task = task_named(job, index);
      addresses[to_string(task)] = Address::parse(address);
      if (task != tasks_.front()) tasks_.push_back(task);
    }
  }
  if (!addresses.contains(own))
    throw invalid_argument("The cluster has no task {} in job '{}'", options.task, options.job);
  named_ = addresses.at(own);
  bound_ = Address{settings.listen_host.empty() ? named_.host : settings.listen_host, named_.port}.resolved();

  const RpcOptions rpc{read_key_file(settings.key_file), settings.peer_timeout};
  const bool has_tls = !rpc.key.empty() && settings.transport != Transport::kGrpc;
  site_ = std::make_shared<Site>(tasks_.front(), defaults_);
  switchboard_ = std::make_shared<Switchboard>(Switchboard::Options{
      .self = {own, site_->descriptions},
      .addresses = std::move(addresses),
      .rpc = rpc,
      .means = {UcxContext::open(settings.transport, bound_.interface()),
                has_tls ? std::make_unique<TlsContext>(settings.key_file) : nullptr, settings.peer_timeout},
      .on_request = [this](Letter request) { handle(std::move(request)); },
      .on_break = [this](const Link& link) { worker_->forget_sessions_of(link); }});
  worker_ = std::make_unique<Worker>(*switchboard_, site_);
  master_ = std::make_unique<MasterService>(*this);
  Dispatcher::Handlers handlers = master_->handlers();
  handlers[kLinkMethod] = [this](Stream& stream) { switchboard_->answer(stream); };
  dispatcher_ = std::make_unique<Dispatcher>(rpc, std::move(handlers));
  doorway_ =
      std::make_unique<Doorway>(bound_, settings.peer_timeout, [this](Descriptor socket, const std::string& ticket) {
        ticket.empty() ? dispatcher_->serve(socket.release()) : switchboard_->admit(std::move(socket), ticket);
      });
  named_.port = bound_.port = doorway_->port();
  target_ = "grpc://" + to_string(named_);
}

TaskServer::~TaskServer() { stop(); }

bool TaskServer::is_at(const Address& address) const {
  if (is_stopped_ || address.port != bound_.port) return false;
  try {
    return address == named_ || address.resolved() == bound_;
  } catch (const Error&) {
    return false;
  }
}

std::vector<DeviceName> TaskServer::tasks_allowed_by(const std::vector<std::string>& filters) const {
  std::vector<DeviceName> wanted;
  for (const std::string& filter : filters) wanted.push_back(task_of(DeviceName::parse(filter)));
  std::vector<DeviceName> tasks = tasks_;
  std::erase_if(tasks, [&](const DeviceName& task) {
    return !wanted.empty() && task != tasks_.front() &&
           std::ranges::none_of(wanted, [&](const DeviceName& filter) { return filter.matches(task); });
  });
  return tasks;
}

std::shared_ptr<Cluster> TaskServer::join(SessionOptions& options) {
  options.allow_soft_placement |= defaults_.allow_soft_placement;
  options.logs_placement |= defaults_.logs_placement;
  options.isolates_state |= defaults_.isolates_state;
  options.mixes_precision |= defaults_.mixes_precision;
  options.gpus = defaults_.gpus;
  if (options.timeout.count() == 0) options.timeout = defaults_.timeout;
  if (options.device_filters.empty()) options.device_filters = defaults_.device_filters;
  std::vector<DeviceName> tasks = tasks_allowed_by(options.device_filters);
  const std::lock_guard lock(mutex_);
  if (is_stopped_) throw stopped();
  auto session = std::make_shared<ClusterSession>(switchboard_, site_, std::move(tasks));
  std::erase_if(sessions_, [](const auto& other) { return other.expired(); });
  sessions_.push_back(session);
  return session;
}

void TaskServer::handle(Letter request) {
  if (!request.envelope.has_reset()) return worker_->handle(std::move(request));
  const auto& containers = request.envelope.reset().containers();
  reset_here({containers.begin(), containers.end()});
  wire::Envelope answer;
  answer.set_run(request.envelope.run());
  answer.set_is_done(true);
  post(*request.from, answer);
}

void TaskServer::reset(const SessionOptions& session, const std::vector<std::string>& containers,
                       const RunOptions& options) {
  StepWatch watch(options, session.timeout.count() > 0 ? session : defaults_, is_stopped_);
  wire::Envelope request;
  request.mutable_reset()->mutable_containers()->Add(containers.begin(), containers.end());
  for (const DeviceName& task : tasks_allowed_by(session.device_filters)) {
    if (task == tasks_.front()) continue;
    const std::shared_ptr<Link> link = switchboard_->link_to(to_string(task), [&] { watch.poll(); });
    request.set_run(switchboard_->new_id());
    const std::shared_ptr<Inbox> inbox = switchboard_->open_inbox(request.run());
    const absl::Cleanup close = [&] { switchboard_->close_inbox(request.run(), false); };
    post(*link, request);
    const auto is_answer = [](const Letter& letter) { return letter.envelope.is_done(); };
    while (std::ranges::none_of(inbox->take(std::chrono::milliseconds(20)), is_answer)) {
      if (link->is_broken()) throw link->failure();
      watch.poll();
    }
  }
  reset_here(containers);
}

void TaskServer::reset_here(const std::vector<std::string>& containers) {
  end_sessions({Code::kAborted, "The session has been reset"});
  if (containers.empty()) site_->resources.clear("");
  for (const std::string& container : containers) site_->resources.clear(container);
  release_spare_memory();
}

void TaskServer::end_sessions(const Error& reason) {
  worker_->abort_sessions();
  std::unique_lock lock(mutex_);
  const std::vector<std::weak_ptr<ClusterSession>> sessions = std::exchange(sessions_, {});
  lock.unlock();
  for (const auto& each : sessions) {
    if (const std::shared_ptr<ClusterSession> session = each.lock()) session->end(reason);
  }
}

void TaskServer::stop() {
  std::call_once(stop_once_, [this] {
    is_stopped_ = true;
    switchboard_->stop();
    end_sessions(stopped());
    doorway_.reset();
    dispatcher_.reset();
    master_.reset();
    switchboard_->crew().wait();
  });
}

}  // namespace tensormill::distributed
