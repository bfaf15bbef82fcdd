#include "distributed/switchboard.h"

#include <algorithm>
#include <cstring>

#include "distributed/key_file.h"
#include "formats/messages.h"

namespace tensormill::distributed {
namespace {

constexpr size_t kMostFailedRuns = 1024;
constexpr std::chrono::hours kLongestWaitForStart{1};

Error stopped() { return {Code::kUnavailable, "this server has stopped"}; }

uint64_t first_id() {
  uint64_t id = 0;
  std::memcpy(&id, random_secret(sizeof(id)).data(), sizeof(id));
  return id / 2;
}

}  // namespace

Parcel seal(const wire::Envelope& envelope, std::vector<Tensor> bulk) {
  if (const size_t bytes = envelope.ByteSizeLong(); bytes > kMaxMessageBytes / 2) {
    throw resource_exhausted("A step would send {} bytes of strings at once, over the limit of 1 GB", bytes);
  }
  return {envelope.SerializeAsString(), std::move(bulk)};
}

void Inbox::listen(std::function<void()> wake) {
  const std::lock_guard lock(mutex_);
  wake_ = std::move(wake);
}

void Inbox::add(Letter letter) {
  if (letter.envelope.has_abort()) has_abort_ = true;
  {
    const std::lock_guard lock(mutex_);
    letters_.push_back(std::move(letter));
  }
  wake();
}

void Inbox::wake() {
  std::unique_lock lock(mutex_);
  const std::function<void()> listener = wake_;
  lock.unlock();
  arrived_.notify_one();
  if (listener) listener();
}

std::vector<Letter> Inbox::take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (letters_.empty() && patience.count() > 0) arrived_.wait_for(lock, patience);
  return std::exchange(letters_, {});
}

Switchboard::Switchboard(Options options) : options_(std::move(options)), last_id_(first_id()) {}

std::shared_ptr<Link> Switchboard::link_to(const std::string& task, Poll poll) {
  std::unique_lock lock(mutex_);
  Peer& peer = peers_[task];
  lock.unlock();
  const auto patiently = [&] {
    if (is_stopped_) throw stopped();
    try {
      poll();
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: it was waiting for {} to come up at {}", error.what(), task,
                                            to_string(options_.addresses.at(task))));
    }
  };
  std::unique_lock dialing(peer.dialing, std::defer_lock);
  while (!dialing.try_lock_for(std::chrono::milliseconds(20))) patiently();
  if (!peer.link || peer.link->is_broken()) peer.link = dial(task, patiently);
  peer.link->await_greeting(patiently);
  return peer.link;
}

std::shared_ptr<Link> Switchboard::dial(const std::string& task, Poll poll) {
  const auto address = options_.addresses.find(task);
  if (address == options_.addresses.end()) throw failed_precondition("The cluster of {} has no {}", this->task(), task);
  const Channel channel(address->second, options_.rpc, fmt::format("{} at {}", task, to_string(address->second)), poll);
  auto link = std::make_shared<Link>(task, address->second);
  const std::lock_guard lock(mutex_);
  if (is_stopped_) throw stopped();
  crew_.add([this, link, stream = std::shared_ptr(channel.open(kLinkMethod))] { serve(link, *stream); });
  return link;
}

void Switchboard::answer(Stream& stream) { serve(std::make_shared<Link>(), stream); }

void Switchboard::admit(Descriptor socket, const std::string& ticket) const {
  if (options_.means.tls) options_.means.tls->admit(std::move(socket), ticket);
}

void Switchboard::serve(const std::shared_ptr<Link>& link, Stream& stream) {
  std::unique_lock lock(mutex_);
  if (is_stopped_) return link->sever(stopped());
  links_.insert(link);
  lock.unlock();
  link->run(stream, options_.self, options_.means, std::bind_front(&Switchboard::sort, this));
  lock.lock();
  links_.erase(link);
  const std::set<std::shared_ptr<Link>> others = links_;
  lock.unlock();
  for (const std::shared_ptr<Inbox>& inbox : all_inboxes()) inbox->wake();
  options_.on_break(*link);
  if (!link->was_open() || !link->is_dialed()) return;
  // What this task had sent there for other tasks' sessions may never have arrived, and only they can end those runs.
  wire::Envelope notice;
  notice.set_lost_task(link->peer().task);
  for (const std::shared_ptr<Link>& other : others) {
    if (!other->is_dialed()) post(*other, notice);
  }
}

void Switchboard::sort(const std::shared_ptr<Link>& link, Parcel parcel) try {
  Letter letter{link, {}, std::move(parcel.bulk)};
  if (!letter.envelope.ParseFromString(parcel.head)) throw data_loss("it has sent what is not a message");
  const wire::Envelope& envelope = letter.envelope;
  if (!envelope.lost_task().empty()) {
    for (const std::shared_ptr<Inbox>& inbox : all_inboxes()) inbox->add(letter);
    return;
  }
  if (envelope.run() == 0 || envelope.has_start() || envelope.has_reset())
    return options_.on_request(std::move(letter));

  std::unique_lock lock(mutex_);
  auto box = boxes_.find(envelope.run());
  if (box == boxes_.end()) {
    // A dialed link brings only answers to this server's own runs, which have had an inbox from the first.
    if (link->is_dialed() || std::ranges::count(failed_runs_, envelope.run()) > 0) return;
    std::erase_if(boxes_, [now = Clock::now()](const auto& entry) { return entry.second.expiry < now; });
    box = boxes_.emplace(envelope.run(), Box{.expiry = Clock::now() + kLongestWaitForStart}).first;
  }
  const std::shared_ptr<Inbox> inbox = box->second.inbox;
  lock.unlock();
  inbox->add(std::move(letter));
} catch (...) {
  link->sever(current_error());
}

std::shared_ptr<Inbox> Switchboard::open_inbox(uint64_t run) {
  const std::lock_guard lock(mutex_);
  Box& box = boxes_[run];
  box.expiry = Clock::time_point::max();
  return box.inbox;
}

void Switchboard::close_inbox(uint64_t run, bool has_failed) {
  const std::lock_guard lock(mutex_);
  boxes_.erase(run);
  if (has_failed) failed_runs_.push_back(run);
  if (failed_runs_.size() > kMostFailedRuns) failed_runs_.pop_front();
}

std::vector<std::shared_ptr<Inbox>> Switchboard::all_inboxes() {
  std::vector<std::shared_ptr<Inbox>> inboxes;
  const std::lock_guard lock(mutex_);
  for (const auto& [run, box] : boxes_) inboxes.push_back(box.inbox);
  return inboxes;
}

void Switchboard::stop() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  const std::set<std::shared_ptr<Link>> links = links_;
  lock.unlock();
  for (const std::shared_ptr<Link>& link : links) link->sever(stopped());
}

}  // namespace tensormill::distributed
