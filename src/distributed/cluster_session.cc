#include "distributed/cluster_session.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/device_memory.h"
#include "distributed/exchange.h"
#include "distributed/share_format.h"

namespace tensormill::distributed {
namespace {

using namespace std::chrono_literals;

// How long a failed step waits for its shares to stop, so that none of them acts during the next.
constexpr auto kGrace = 500ms;

Error elsewhere() { return internal_error("A device of another task was asked to work here"); }

// The planner knows a GPU by its having a memory.
class AbsentMemory final : public DeviceMemory {
  std::shared_ptr<void> allocate(size_t) override { throw elsewhere(); }
  void upload(void*, const void*, size_t) override { throw elsewhere(); }
  void download(void*, const void*, size_t) override { throw elsewhere(); }
  void copy(std::span<const Copy>, size_t) override { throw elsewhere(); }
  void copy_from(DeviceMemory&, Copy, size_t) override { throw elsewhere(); }
};

class StandIn final : public Device {
 public:
  explicit StandIn(const DeviceName& name) : Device(name, name.type == "CPU" ? nullptr : &absent_) {}

 private:
  std::unique_ptr<const Executable> compile(const ir::Program&) override { throw elsewhere(); }

  static inline AbsentMemory absent_;
};

}  // namespace

// A share travels with its first run and with its second, and only then is it kept. So no task goes on holding an
// initializer's constants.
struct ClusterSession::Enrolment final : Object {
  Enrolment(uint64_t session, uint64_t id) : session(session), id(id) {}
  ~Enrolment() override {
    wire::Envelope envelope;
    envelope.set_session(session);
    envelope.set_forgotten_plan(id);
    for (size_t i = 0; runs > 1 && i < links.size(); ++i) post(*links[i], envelope);
  }
  Enrolment(const Enrolment&) = delete;
  Enrolment& operator=(const Enrolment&) = delete;

  uint64_t session;
  uint64_t id;
  std::vector<std::shared_ptr<Link>> links;  // For each share.
  std::atomic<int64_t> runs;
  std::atomic<bool> is_kept;
};

class ClusterSession::Run final : public Exchange {
 public:
  Run(ClusterSession& session, const Plan& plan, uint64_t id, StepWatch& watch)
      : Exchange(*session.switchboard_, session.exports_, session.id_, id),
        owner_(session),
        plan_(plan),
        enrolment_(static_cast<Enrolment&>(*plan.enrolment)),
        watch_(watch),
        is_done_(plan.shares.size()),
        is_started_(plan.shares.size()) {}

  ~Run() override {
    const std::lock_guard lock(owner_.mutex_);
    owner_.runs_.erase(run_);
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  void draft_starts(uint64_t oldest_run) {
    const bool is_known = enrolment_.is_kept;
    keeps_shares_ = !is_known && enrolment_.runs++ > 0;
    for (int share = 0; share < std::ssize(plan_.shares); ++share) {
      if (link(share).is_broken()) {
        throw Error(Code::kAborted, fmt::format("{}. This session cannot use it again", link(share).failure().what()));
      }
      Draft& draft = draft_for(share + 1);
      wire::Envelope::Start& start = *draft.envelope.mutable_start();
      start.set_plan(enrolment_.id);
      start.set_oldest_run(oldest_run);
      start.set_isolates_state(plan_.environment->options.isolates_state);
      start.set_mixes_precision(plan_.environment->options.mixes_precision);
      start.set_traces(watch_.is_tracing());
      if (is_known) continue;
      start.set_keeps_share(keeps_shares_);
      write_share(plan_.shares[share].plan, {draft.bulk, exports_, run_}, *start.mutable_share());
      start.mutable_share()->add_parties(switchboard_.task());
      for (const Share& party : plan_.shares) start.mutable_share()->add_parties(to_string(party.task));
    }
  }

  std::vector<Transfer> receive() override {
    for (Letter& letter : inbox_->take()) open(letter);
    if (failure_) throw *failure_;
    check_links();
    if (keeps_shares_ && std::ranges::count(is_done_, false) == 0) enrolment_.is_kept = true;
    return std::exchange(arrived_, {});
  }

  std::string unfinished() const override {
    std::vector<std::string> names;
    for (int share = 0; share < std::ssize(is_done_); ++share) {
      if (!is_done_[share]) names.push_back(link(share).peer().task);
    }
    return absl::StrJoin(names, ", ");
  }

  std::vector<Transfer> abort(const Error& reason) override {
    discard_drafts();
    wire::Envelope envelope;
    envelope.set_run(run_);
    write_failure(reason, *envelope.mutable_abort());
    const auto is_running = [&](int share) {
      return is_started_[share] && !is_done_[share] && !link(share).is_broken();
    };
    for (int share = 0; share < std::ssize(is_done_); ++share) {
      if (is_running(share)) post(link(share), envelope);
    }
    const auto limit = StepWatch::Clock::now() + kGrace;
    for (int share = 0; share < std::ssize(is_done_); ++share) {
      while (is_running(share) && StepWatch::Clock::now() < limit) {
        for (Letter& letter : inbox_->take(20ms)) open(letter);
      }
    }
    return std::exchange(arrived_, {});
  }

 private:
  Link& link(int share) const { return *enrolment_.links[share]; }

  Link& link_to(int party, StepWatch&) override {
    is_started_[party - 1] = true;
    return link(party - 1);
  }

  void check_links() const override {
    for (int share = 0; share < std::ssize(is_done_); ++share) {
      if (!is_done_[share] && link(share).is_broken()) throw link(share).failure();
    }
  }

  void open(Letter& letter) {
    const auto& links = enrolment_.links;
    const size_t share = std::ranges::find(links, letter.from) - links.begin();
    if (share == links.size()) return;
    const wire::Envelope& envelope = letter.envelope;
    const std::string& sender = letter.from->peer().task;
    unpack(letter, arrived_);
    for (const wire::Envelope::Event& event : envelope.events()) record(event, graph_of(plan_.shares[share].plan));
    if (envelope.is_done()) is_done_[share] = true;
    if (envelope.is_done() && !envelope.has_failure()) arrived_.push_back({plan_.shares[share].end});
    if (failure_) return;
    if (envelope.has_failure()) failure_ = read_failure(envelope.failure(), sender);
    if (std::ranges::any_of(links, [&](const auto& other) { return other->peer().task == envelope.lost_task(); })) {
      failure_ = Error(Code::kUnavailable, fmt::format("{} has lost {}", sender, envelope.lost_task()));
    }
  }

  void record(const wire::Envelope::Event& event, const Graph& graph) const {
    const auto time = [](int64_t ns) { return Monitor::Clock::time_point(std::chrono::nanoseconds(ns)); };
    const Node* const node = graph.find(event.node());
    if (node == nullptr || !watch_.is_tracing()) return;
    watch_.record(*node, StandIn(DeviceName::parse(event.device())), time(event.begin_ns()), time(event.end_ns()));
  }

  ClusterSession& owner_;
  const Plan& plan_;
  Enrolment& enrolment_;
  StepWatch& watch_;
  bool keeps_shares_ = false;
  std::vector<bool> is_done_;
  std::vector<bool> is_started_;
  std::vector<Transfer> arrived_;
  std::optional<Error> failure_;
};

ClusterSession::ClusterSession(std::shared_ptr<Switchboard> switchboard, std::shared_ptr<Site> site,
                               std::vector<DeviceName> tasks)
    : switchboard_(std::move(switchboard)),
      site_(std::move(site)),
      tasks_(std::move(tasks)),
      id_(switchboard_->new_id()),
      exports_(switchboard_->task()) {}

ClusterSession::~ClusterSession() {
  wire::Envelope envelope;
  envelope.set_session(id_);
  envelope.set_closes_session(true);
  for (const auto& [task, peer] : peers_) post(*peer.link, envelope);
}

std::vector<DeviceInfo> ClusterSession::meet(const DeviceName& task, StepWatch& watch) {
  if (devices_of(task) != nullptr) return describe(task);
  const std::string name = to_string(task);
  Peer peer{switchboard_->link_to(name, [&] { watch.poll(); })};
  for (const DeviceInfo& device : peer.link->peer().devices) {
    peer.stand_ins.push_back(std::make_unique<StandIn>(device.name));
    peer.stand_ins.cpu_count += device.name.type == "CPU" ? 1 : 0;
  }
  if (peer.stand_ins.empty()) throw data_loss("{} has no devices", name);
  const std::lock_guard lock(mutex_);
  return peers_.try_emplace(name, std::move(peer)).first->second.link->peer().devices;
}

std::vector<DeviceInfo> ClusterSession::describe(const DeviceName& task) const {
  if (task == tasks_.front()) return site_->descriptions;
  const std::lock_guard lock(mutex_);
  return peers_.at(to_string(task)).link->peer().devices;
}

const Devices* ClusterSession::devices_of(const DeviceName& task) const {
  if (task == tasks_.front()) return &site_->devices;
  const std::lock_guard lock(mutex_);
  const auto found = peers_.find(to_string(task));
  return found != peers_.end() ? &found->second.stand_ins : nullptr;
}

Handle ClusterSession::enrol(const Plan& plan) {
  auto enrolment = std::make_shared<Enrolment>(id_, switchboard_->new_id());
  const std::lock_guard lock(mutex_);
  for (const Share& share : plan.shares) enrolment->links.push_back(peers_.at(to_string(share.task)).link);
  return enrolment;
}

std::shared_ptr<Rendezvous> ClusterSession::start(const Plan& plan, StepWatch& watch) {
  std::unique_lock lock(mutex_);
  const uint64_t id = *runs_.insert(switchboard_->new_id()).first;
  const uint64_t oldest = *runs_.begin();
  lock.unlock();
  const auto run = std::make_shared<Run>(*this, plan, id, watch);
  exports_.forget_before(oldest);
  run->draft_starts(oldest);
  return run;
}

void ClusterSession::check() const {
  if (!is_over) return;
  const std::lock_guard lock(mutex_);
  if (ended_by_) throw *ended_by_;
}

void ClusterSession::end(const Error& reason) {
  const std::lock_guard lock(mutex_);
  if (!ended_by_) ended_by_ = reason;
  is_over = true;
}

}  // namespace tensormill::distributed
