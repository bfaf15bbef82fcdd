#include "runtime/foreign_call.h"

#include <unistd.h>

#include <utility>

namespace tensormill {
namespace {

using Place = ForeignCall::Place;

thread_local ForeignCall::Tracker own_tracker;

bool move(const ForeignCall::Tracker& tracker, Place from, Place to) {
  return tracker->compare_exchange_strong(from, to);
}

}  // namespace

void ForeignCall::track(Tracker tracker) { own_tracker = std::move(tracker); }

bool ForeignCall::try_abandon(const Tracker& tracker) { return move(tracker, Place::kForeignCode, Place::kAbandoned); }

ForeignCall::ForeignCall() : is_outermost_(own_tracker && move(own_tracker, Place::kEngine, Place::kForeignCode)) {}

ForeignCall::~ForeignCall() {
  if (!is_outermost_ || move(own_tracker, Place::kForeignCode, Place::kEngine)) return;
  while (true) pause();
}

}  // namespace tensormill
