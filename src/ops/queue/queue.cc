#include "ops/queue/queue.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tensormill::ops {

std::string Queue::label() const { return fmt::format("{} '{}'", spec_.kind, spec_.name); }

int64_t Queue::size() const {
  const std::lock_guard lock(mutex_);
  return store_->size();
}

bool Queue::is_closed() const {
  const std::lock_guard lock(mutex_);
  return is_closed_;
}

void Queue::enqueue(std::vector<Element> elements, Cancellation& cancellation, Done done) {
  if (elements.empty()) return done({}, std::nullopt);
  std::ranges::reverse(elements);
  submit(writers_, {.elements = std::move(elements), .cancellation = &cancellation, .done = std::move(done)});
}

void Queue::dequeue(int64_t count, int64_t least, Cancellation& cancellation, Done done) {
  if (count == 0) return done({}, std::nullopt);
  submit(readers_, {.count = count, .least = least, .cancellation = &cancellation, .done = std::move(done)});
}

void Queue::close(bool cancel_enqueues, Cancellation& cancellation, Done done) {
  if (!cancel_enqueues)
    return submit(writers_, {.closes = true, .cancellation = &cancellation, .done = std::move(done)});
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }
  serve();
  done({}, std::nullopt);
}

void Queue::submit(Line& line, Request request) {
  {
    const std::lock_guard lock(mutex_);
    // If the step is cancelled already there is no token, and serve() withdraws the request.
    request.token = request.cancellation->subscribe([self = shared_from_this()] { self->serve(); }).value_or(-1);
    line.push_back(std::move(request));
  }
  serve();
}

// Takes every request as far as it can go.
void Queue::serve() {
  Line finished;
  {
    const std::lock_guard lock(mutex_);
    withdraw_cancelled(finished);
    const auto drain = [&](Line& line, bool (Queue::*advance)(Request&)) {
      while (!line.empty() && (this->*advance)(line.front())) finished.splice(finished.end(), line, line.begin());
    };
    // Readers make room for writers, so go on for as long as they take something.
    for (int64_t before = -1; before != store_->size();) {
      drain(writers_, &Queue::advance_writer);
      before = store_->size();
      drain(readers_, &Queue::advance_reader);
    }
  }
  for (Request& request : finished) {
    request.cancellation->unsubscribe(request.token);
    request.done(std::move(request.elements), std::move(request.error));
  }
}

void Queue::withdraw_cancelled(Line& finished) {
  for (Line* line : {&writers_, &readers_}) {
    for (auto next = line->begin(); next != line->end();) {
      const auto request = next++;
      if (!request->cancellation->is_cancelled()) continue;
      if (line == &readers_) return_taken(*request);
      request->error = request->cancellation->reason();
      finished.splice(finished.end(), *line, request);
    }
  }
}

// These two say whether the request is over.

bool Queue::advance_writer(Request& request) {
  if (is_closed_) request.error = cancelled("{} is {}closed.", label(), request.closes ? "already " : "");
  is_closed_ |= request.closes;
  if (is_closed_) return true;
  while (!request.elements.empty() && (spec_.capacity < 0 || store_->size() < spec_.capacity)) {
    store_->put(std::move(request.elements.back()));
    request.elements.pop_back();
  }
  return request.elements.empty();
}

// A reader takes elements as they come, since it may want more than the queue can hold.
bool Queue::advance_reader(Request& request) {
  std::vector<Element>& taken = request.elements;
  while (std::ssize(taken) < request.count && store_->can_take(is_closed_)) taken.push_back(store_->take());
  if (std::ssize(taken) == request.count) return true;
  if (is_closed_ && std::ssize(taken) < request.least) {
    request.error = out_of_range("{} is closed and has insufficient elements (requested {}, current size {})", label(),
                                 request.count, taken.size());
    return_taken(request);
  }
  return is_closed_;
}

void Queue::return_taken(Request& request) {
  for (; !request.elements.empty(); request.elements.pop_back()) store_->put_back(std::move(request.elements.back()));
}

}  // namespace tensormill::ops
