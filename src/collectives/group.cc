#include "collectives/group.h"

#include <csignal>
#include <utility>

namespace tensormill::collectives {

Group::Group(Membership members) : members_(std::move(members)), thread_([this] { serve(); }) {}

Group::~Group() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  fail(cancelled("The session has closed"));
  thread_.join();
}

void Group::start(Collective collective, Done done) {
  const std::scoped_lock lock(mutex_);
  requests_.push_back({std::move(collective), std::move(done)});
  changed_.notify_one();
}

void Group::fail(Error reason) {
  failure_.cancel(std::move(reason));
  const std::scoped_lock lock(mutex_);
  changed_.notify_one();
}

// Gives none at the end, and also on a failure while there are connections to close.
std::optional<Group::Request> Group::next_request(bool is_connected) {
  std::unique_lock lock(mutex_);
  const auto must_disconnect = [&] { return is_connected && failure_.is_cancelled(); };
  changed_.wait(lock, [&] { return !requests_.empty() || is_closing_ || must_disconnect(); });
  if (requests_.empty() || must_disconnect()) return {};
  Request request = std::move(requests_.front());
  requests_.pop_front();
  return request;
}

void Group::serve() {
  sigset_t signals;
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::optional<Request> request;
  try {
    Mesh mesh(members_, failure_);
    Algorithms algorithms(mesh);
    while ((request = next_request(true))) {
      Tensor result = algorithms.run(request->collective);
      const Done done = std::move(request->done);
      request.reset();  // The result has one owner, so the step can reuse its memory.
      done(std::move(result), {});
    }
  } catch (...) {
    failure_.cancel(current_error());
  }
  if (!request) request = next_request(false);
  for (; request; request = next_request(false)) request->done({}, failure_.reason());
}

}  // namespace tensormill::collectives
