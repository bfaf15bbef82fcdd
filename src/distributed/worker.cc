#include "distributed/worker.h"

#include <algorithm>
#include <atomic>

#include "distributed/exchange.h"
#include "distributed/share_format.h"
#include "runtime/executor.h"

namespace tensormill::distributed {
namespace {

constexpr size_t kMostClosedSessions = 1024;

struct KeptShare {
  Plan plan;
  std::vector<std::string> parties;
};

}  // namespace

// Another task's session.
struct Worker::Guest {
  Guest(std::shared_ptr<Link> link, const std::shared_ptr<Site>& site, const std::string& task,
        const wire::Envelope::Start& start)
      : link(std::move(link)),
        environment({.allow_soft_placement = true,
                     .isolates_state = start.isolates_state(),
                     .mixes_precision = start.mixes_precision()},
                    site),
        exports(task) {}

  std::shared_ptr<Link> link;
  std::mutex mutex;
  std::map<uint64_t, Graph> graphs;
  Environment environment;
  Exports exports;
  std::map<uint64_t, std::shared_ptr<const KeptShare>> shares;
  std::atomic<bool> is_over;
};

class Worker::Run final : public Exchange, public std::enable_shared_from_this<Run> {
 public:
  // The caller keeps the guest.
  Run(Switchboard& switchboard, Guest& guest, Letter start)
      : Exchange(switchboard, guest.exports, start.envelope.session(), start.envelope.run()),
        guest_(guest),
        start_(std::move(start)) {}

  void perform() {
    std::vector<TraceEvent> events;
    const RunOptions options{.is_interrupted = [this] { return inbox_->has_abort() || guest_.link->is_broken(); },
                             .trace = start_.envelope.start().traces() ? &events : nullptr};
    StepWatch watch(options, guest_.environment.options, guest_.is_over);
    try {
      watch.poll();
      prepare();
      execute_share(share_->plan, shared_from_this(), watch);
      wire::Envelope& last = draft_for(0).envelope;
      last.set_is_done(true);
      for (const TraceEvent& event : events) write(event, *last.add_events());
      flush(watch);
    } catch (...) {
      has_failed_ = true;
      discard_drafts();
      wire::Envelope& last = draft_for(0).envelope;
      last.set_is_done(true);
      write_failure(guest_.is_over ? Error(Code::kAborted, "The session has been reset") : current_error(),
                    *last.mutable_failure());
      post(*guest_.link, last);
    }
  }

  std::vector<Transfer> receive() override {
    for (Letter& letter : inbox_->take()) open(letter);
    if (abort_) throw *abort_;
    check_links();
    return std::exchange(arrived_, {});
  }

  std::string unfinished() const override { return ""; }
  std::vector<Transfer> abort(const Error&) override { return {}; }  // The session hears of it, and tells the others.

 private:
  static void write(const TraceEvent& event, wire::Envelope::Event& proto) {
    proto.set_node(event.node->name());
    proto.set_device(event.device);
    proto.set_begin_ns(event.begin.time_since_epoch() / std::chrono::nanoseconds(1));
    proto.set_end_ns(event.end.time_since_epoch() / std::chrono::nanoseconds(1));
  }

  void prepare() {
    const wire::Envelope::Start& start = start_.envelope.start();
    exports_.forget_before(start.oldest_run());
    const std::lock_guard lock(guest_.mutex);
    if (start.has_share()) {
      const wire::Share& proto = start.share();
      Plan plan = read_share(proto, {start_.bulk, exports_}, guest_.graphs[proto.graph()], guest_.environment);
      share_ =
          std::make_shared<KeptShare>(KeptShare{std::move(plan), {proto.parties().begin(), proto.parties().end()}});
      if (start.keeps_share()) guest_.shares[start.plan()] = share_;
    } else if (const auto found = guest_.shares.find(start.plan()); found != guest_.shares.end()) {
      share_ = found->second;
    } else {
      throw Error(Code::kAborted, "This task no longer has the session's plan");
    }
    open(start_);
  }

  void open(Letter& letter) {
    unpack(letter, arrived_);
    if (letter.envelope.has_abort()) abort_ = Error(code_of(letter.envelope.abort().code()), "The step was aborted");
  }

  Link& link_to(int party, StepWatch& watch) override {
    if (party == 0) return *guest_.link;
    std::shared_ptr<Link>& link = links_[party];
    if (link) return *link;
    // The session has met that task, so it is not just late.
    const auto limit = StepWatch::Clock::now() + switchboard_.peer_timeout();
    link = switchboard_.link_to(share_->parties[party], [&] {
      watch.poll();
      if (StepWatch::Clock::now() > limit) throw Error(Code::kUnavailable, "A transfer has failed");
    });
    return *link;
  }

  void check_links() const override {
    if (guest_.link->is_broken()) throw guest_.link->failure();
    for (const auto& [party, link] : links_) {
      if (link && link->is_broken()) throw link->failure();
    }
  }

  Guest& guest_;
  Letter start_;
  std::shared_ptr<const KeptShare> share_;
  std::map<int, std::shared_ptr<Link>> links_;
  std::vector<Transfer> arrived_;
  std::optional<Error> abort_;
};

void Worker::handle(Letter request) {
  if (request.envelope.has_start()) {
    std::shared_ptr<Guest> guest = guest_for(request);
    if (!guest) return switchboard_.close_inbox(request.envelope.run(), true);
    auto run = std::make_shared<Run>(switchboard_, *guest, std::move(request));
    return switchboard_.crew().add(
        [guest = std::move(guest), run = std::move(run)]() mutable { std::exchange(run, nullptr)->perform(); });
  }
  const std::lock_guard lock(mutex_);
  if (request.envelope.closes_session()) closed_.push_back(request.envelope.session());
  if (closed_.size() > kMostClosedSessions) closed_.pop_front();
  const auto found = guests_.find(request.envelope.session());
  if (found == guests_.end()) return;
  if (request.envelope.closes_session()) return dismiss(std::move(guests_.extract(found).mapped()));
  const std::lock_guard shares_lock(found->second->mutex);
  found->second->shares.erase(request.envelope.forgotten_plan());
}

std::shared_ptr<Worker::Guest> Worker::guest_for(const Letter& start) {
  const std::lock_guard lock(mutex_);
  const uint64_t session = start.envelope.session();
  if (!guests_.contains(session) && std::ranges::count(closed_, session) > 0) return nullptr;
  std::shared_ptr<Guest>& guest = guests_[session];
  if (!guest) {
    guest = std::make_shared<Guest>(start.from, site_, switchboard_.task(), start.envelope.start());
  }
  return guest;
}

// Freeing it may have to wait for the threads of a dataset.
void Worker::dismiss(std::shared_ptr<Guest> guest) {
  guest->is_over = true;
  switchboard_.crew().add([doomed = std::move(guest)] {});
}

void Worker::forget_sessions_of(const Link& link) {
  const std::lock_guard lock(mutex_);
  for (auto entry = guests_.begin(); entry != guests_.end();) {
    const auto current = entry++;
    if (current->second->link.get() == &link) dismiss(std::move(guests_.extract(current).mapped()));
  }
}

void Worker::abort_sessions() {
  const std::lock_guard lock(mutex_);
  for (const auto& [session, guest] : guests_) guest->is_over = true;
}

}  // namespace tensormill::distributed
