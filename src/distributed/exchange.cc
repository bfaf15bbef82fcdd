#include "distributed/exchange.h"

#include <condition_variable>
#include <mutex>

namespace tensormill::distributed {

// The parcels that still refer to a variable's buffer.
struct Exchange::Loans {
  std::mutex mutex;
  std::condition_variable returned;
  int count = 0;
};

Exchange::Exchange(Switchboard& switchboard, Exports& exports, uint64_t session, uint64_t run)
    : switchboard_(switchboard), exports_(exports), session_(session), run_(run), inbox_(switchboard.open_inbox(run)) {}

Exchange::~Exchange() { switchboard_.close_inbox(run_, has_failed_); }

Exchange::Draft& Exchange::draft_for(int party) {
  Draft& draft = drafts_[party];
  draft.envelope.set_session(session_);
  draft.envelope.set_run(run_);
  return draft;
}

void Exchange::send(int party, const Transfer& transfer, bool is_loan) {
  Draft& draft = draft_for(party);
  wire::Envelope::Transfer& proto = *draft.envelope.add_transfers();
  proto.set_task(transfer.task);
  proto.set_is_dead(transfer.is_dead);
  const size_t parts = draft.bulk.size();
  for (const Tensor& tensor : transfer.tensors)
    ValueWriter{draft.bulk, exports_, run_}.write(tensor, *proto.add_tensors());
  draft.has_loan |= is_loan && draft.bulk.size() > parts;
}

void Exchange::flush(StepWatch& watch) {
  // The session's own letter goes last, since it may say that this share is done.
  while (!drafts_.empty()) {
    const auto last = std::prev(drafts_.end());
    auto& [party, draft] = *last;
    Link& link = link_to(party, watch);
    auto parcel = std::make_shared<const Parcel>(seal(draft.envelope, std::move(draft.bulk)));
    if (draft.has_loan) {
      if (!loans_) loans_ = std::make_shared<Loans>();
      const std::lock_guard lock(loans_->mutex);
      ++loans_->count;
      parcel = {parcel.get(), [owner = parcel, loans = loans_](const Parcel*) {
                  const std::lock_guard held(loans->mutex);
                  if (--loans->count == 0) loans->returned.notify_one();
                }};
    }
    drafts_.erase(last);
    link.send(std::move(parcel));
  }
}

void Exchange::await_loans(StepWatch& watch) {
  while (loans_) {
    std::unique_lock lock(loans_->mutex);
    if (loans_->returned.wait_until(lock, watch.next_poll(), [&] { return loans_->count == 0; })) break;
    lock.unlock();
    watch.poll();
    check_links();
  }
}

void Exchange::unpack(Letter& letter, std::vector<Transfer>& transfers) const {
  for (const wire::Envelope::Transfer& proto : letter.envelope.transfers()) {
    Transfer& transfer = transfers.emplace_back(Transfer{proto.task(), proto.is_dead()});
    for (const wire::Value& value : proto.tensors())
      transfer.tensors.push_back(ValueReader{letter.bulk, exports_}.read(value));
  }
}

}  // namespace tensormill::distributed
