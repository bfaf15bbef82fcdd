// Each kind of line, between two ends in this process, takes parcels only from a peer that has its secrets.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <thread>

#include "distributed/doorway.h"
#include "distributed/key_file.h"
#include "distributed/tls_line.h"
#include "distributed/ucx_line.h"
#include "temporary_directory.h"

namespace tensormill::distributed {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 60s;

std::shared_ptr<const Parcel> parcel_from(const std::string& sender) {
  return std::make_shared<Parcel>(Parcel{sender, {Tensor::filled(DType::kFloat32, {200'000}, 3)}});
}

// What one end is given.
class Mailbox {
 public:
  Line::Owner owner() {
    const auto deliver = [this](Parcel parcel) {
      if (++count_ == 1) first_.set_value(std::move(parcel));
    };
    return {deliver, [](const Error&) {}};
  }

  void expect_only_one_from(const std::string& sender) {
    std::future<Parcel> first = first_.get_future();
    ASSERT_EQ(first.wait_for(kPatience), std::future_status::ready);
    const Parcel parcel = first.get();
    EXPECT_EQ(parcel.head, sender);
    EXPECT_TRUE(parcel.bulk == parcel_from(sender)->bulk);
    EXPECT_EQ(count_, 1);
  }

  void expect_count(int count) const {
    for (const auto limit = std::chrono::steady_clock::now() + kPatience;
         count_ < count && std::chrono::steady_clock::now() < limit;) {
      std::this_thread::sleep_for(1ms);
    }
    EXPECT_EQ(count_, count);
  }

 private:
  std::atomic<int> count_;
  std::promise<Parcel> first_;
};

class UcxLines : public testing::TestWithParam<Transport> {};

// The token is told only over gRPC, and so only to a peer that has the key.
TEST_P(UcxLines, RefuseAPeerWithoutTheToken) {
  const std::unique_ptr<UcxContext> context = UcxContext::open(GetParam(), "lo");
  ASSERT_TRUE(context);
  const std::string token = random_secret(Line::kTokenBytes);
  Mailbox mailbox;
  Mailbox unused;
  const bool are_neighbours = GetParam() == Transport::kAuto;
  UcxLine server(*context, token, are_neighbours, mailbox.owner());
  UcxLine stranger(*context, random_secret(Line::kTokenBytes), are_neighbours, unused.owner());
  UcxLine member(*context, token, are_neighbours, unused.owner());
  ASSERT_TRUE(server.connect(member.address()));
  ASSERT_TRUE(stranger.connect(server.address()));
  ASSERT_TRUE(member.connect(server.address()));

  testing::internal::CaptureStderr();
  std::shared_ptr<const Parcel> parcel = parcel_from("stranger");
  const std::weak_ptr<const Parcel> in_flight = parcel;
  stranger.send(std::move(parcel));
  for (const auto limit = std::chrono::steady_clock::now() + kPatience;
       !in_flight.expired() && std::chrono::steady_clock::now() < limit;) {
    std::this_thread::sleep_for(1ms);
  }
  member.send(parcel_from("member"));
  mailbox.expect_only_one_from("member");
  EXPECT_NE(testing::internal::GetCapturedStderr().find("refused a UCX peer without the key"), std::string::npos);
}

INSTANTIATE_TEST_SUITE_P(SharedMemoryAndTcp, UcxLines, testing::Values(Transport::kAuto, Transport::kTcp));

class TlsLines : public InTemporaryDirectory {
 protected:
  void SetUp() override {
    InTemporaryDirectory::SetUp();
    server_.emplace(key_file("own"));
  }

  std::string key_file(const std::string& name) const {
    make_key_file_if_absent(path(name));
    return path(name);
  }

  using Outcome = std::pair<std::optional<Code>, std::optional<Code>>;

  // Sets up a line to the server, and sends a parcel if that works. Gives the error at each end.
  Outcome call(const std::string& key, const std::string& token, bool has_ticket = true) {
    std::atomic<bool> has_given_up;
    const auto poll = [&, limit = std::chrono::steady_clock::now() + kPatience] {
      if (std::chrono::steady_clock::now() > limit) throw deadline_exceeded("It hangs");
    };
    TlsContext::Ticket ticket(*server_);
    auto answered = std::async(std::launch::async, [&] {
      return code_of([&] {
        auto channel = ticket.await_call([&] { has_given_up ? throw cancelled("Nobody called") : poll(); });
        lines_[0] = open_tls_line(std::move(channel), token_, mailbox_.owner(), poll);
      });
    });
    const std::optional<Code> dialed = code_of([&] {
      const std::string text = has_ticket ? ticket.text() : TlsContext::Ticket(*server_).text();
      auto channel = TlsContext(key_file(key)).dial({"127.0.0.1", doorway_.port()}, text);
      lines_[1] = open_tls_line(std::move(channel), token, unused_.owner(), poll);
      lines_[1]->send(parcel_from(key));
    });
    has_given_up = !has_ticket;
    return {dialed, answered.get()};
  }

  static std::optional<Code> code_of(const std::function<void()>& action) try {
    action();
    return std::nullopt;
  } catch (const Error& error) {
    return error.code();
  }

  std::string token_ = random_secret(Line::kTokenBytes);
  std::optional<TlsContext> server_;
  Doorway doorway_{{"127.0.0.1", 0}, kPatience, [this](Descriptor socket, const std::string& ticket) {
                     server_->admit(std::move(socket), ticket);
                   }};
  Mailbox mailbox_;
  Mailbox unused_;
  std::array<std::unique_ptr<Line>, 2> lines_;
};

TEST_F(TlsLines, RefuseAPeerWithoutTheKeyOrTheTokenOrATicket) {
  EXPECT_EQ(call("other", token_), Outcome(Code::kPermissionDenied, Code::kPermissionDenied));
  EXPECT_EQ(call("own", random_secret(Line::kTokenBytes)).second, Code::kPermissionDenied);
  EXPECT_EQ(call("own", token_, false), Outcome(Code::kUnavailable, Code::kCancelled));
  EXPECT_EQ(call("own", token_), Outcome());
  mailbox_.expect_only_one_from("own");
}

TEST_F(TlsLines, OutlastAChangeOfKey) {
  constexpr int kParcels = 40'000;  // Of two records each.
  ASSERT_EQ(call("own", token_), Outcome());
  for (int i = 1; i < kParcels; ++i) lines_[1]->send(std::make_shared<Parcel>());
  mailbox_.expect_count(kParcels);
}

}  // namespace
}  // namespace tensormill::distributed
