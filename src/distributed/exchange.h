// What every party does in a run: gathers its transfers into one letter for each other party, and opens those that
// come.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "distributed/switchboard.h"
#include "distributed/values.h"
#include "runtime/rendezvous.h"

namespace tensormill::distributed {

class Exchange : public Rendezvous {
 public:
  // The references must outlast it.
  Exchange(Switchboard& switchboard, Exports& exports, uint64_t session, uint64_t run);
  ~Exchange() override;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  void listen(std::function<void()> wake) override { inbox_->listen(std::move(wake)); }
  void send(int party, const Transfer& transfer, bool is_loan) override;
  void flush(StepWatch& watch) override;
  void await_loans(StepWatch& watch) override;

 protected:
  struct Draft {
    wire::Envelope envelope;
    std::vector<Tensor> bulk;
    bool has_loan = false;
  };

  // The letter that the next flush sends there.
  Draft& draft_for(int party);
  void discard_drafts() { drafts_.clear(); }

  virtual Link& link_to(int party, StepWatch& watch) = 0;

  // Throws if a link that the run needs is broken.
  virtual void check_links() const = 0;

  void unpack(Letter& letter, std::vector<Transfer>& transfers) const;

  Switchboard& switchboard_;
  Exports& exports_;
  const uint64_t session_;
  const uint64_t run_;
  const std::shared_ptr<Inbox> inbox_;
  bool has_failed_ = false;

 private:
  struct Loans;

  std::map<int, Draft> drafts_;
  std::shared_ptr<Loans> loans_;
};

}  // namespace tensormill::distributed
