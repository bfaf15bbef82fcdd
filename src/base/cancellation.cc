#include "base/cancellation.h"

namespace tensormill {

void Cancellation::cancel(Error reason) {
  std::map<Token, std::function<void()>> callbacks;
  {
    const std::lock_guard lock(mutex_);
    if (is_cancelled()) return;
    reason_ = std::move(reason);
    cancelled_.store(true, std::memory_order_release);
    callbacks.swap(callbacks_);
  }
  for (const auto& [token, callback] : callbacks) callback();
}

std::optional<Cancellation::Token> Cancellation::subscribe(std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  if (is_cancelled()) return std::nullopt;
  callbacks_.emplace(next_token_, std::move(callback));
  return next_token_++;
}

void Cancellation::unsubscribe(Token token) {
  const std::lock_guard lock(mutex_);
  callbacks_.erase(token);
}

}  // namespace tensormill
