#include "serving/grpc/call.h"

#include <absl/strings/numbers.h>
#include <endian.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "formats/byte_stream.h"
#include "serving/grpc/connection.h"

namespace tensormill::serving {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostRequestBytes = size_t{512} << 20;  // Of all calls, unless that is too little for two.
constexpr size_t kProbeBytes = 1024;                     // A message this small always finds room.
constexpr size_t kMostReservedBytes = size_t{1} << 20;   // On a client's word.

// Such as "250m". Nothing if it is malformed, or as good as endless.
std::optional<Clock::duration> parse_timeout(std::string_view text) {
  constexpr std::string_view kLetters = "HMSmun";
  constexpr std::array<Clock::duration, kLetters.size()> kUnits = {1h, 1min, 1s, 1ms, 1us, 1ns};
  const size_t unit = text.empty() ? kLetters.npos : kLetters.find(text.back());
  uint32_t count = 0;
  if (unit == kLetters.npos || !absl::SimpleAtoi({text.data(), text.size() - 1}, &count)) return std::nullopt;
  return count < std::chrono::years(30) / kUnits[unit] ? std::optional(count * kUnits[unit]) : std::nullopt;
}

void check_size(size_t size, size_t most) {
  if (size > most) throw resource_exhausted("The request has {} bytes, but the limit is {}", size, most);
}

// Moves bytes until `to` has `size` of them.
void fill(std::string& to, size_t size, std::string_view& from) {
  const std::string_view part = from.substr(0, size - to.size());
  to += part;
  from.remove_prefix(part.size());
}

}  // namespace

GrpcCall::GrpcCall(std::shared_ptr<GrpcConnection> connection, int32_t stream, GrpcLoad& load)
    : connection_(std::move(connection)), stream_(stream), load_(load) {
  ++load_.calls;
}

GrpcCall::~GrpcCall() {
  drop_message();
  load_.reply_bytes -= response_.size();
  --load_.calls;
}

void GrpcCall::note_header(std::string_view name, std::string_view value) {
  constexpr size_t kLongest = 128;  // No method or encoding has a longer name.
  if (name == ":path") {
    path_ = value.substr(0, kLongest);
  } else if (name == "content-type") {
    is_grpc_ = value.starts_with("application/grpc");
  } else if (name == "grpc-encoding") {
    encoding_ = value.substr(0, kLongest);
  } else if (name == "grpc-timeout") {
    if (const std::optional<Clock::duration> timeout = parse_timeout(value)) deadline_ = arrival_ + *timeout;
  }
}

bool GrpcCall::receive(std::string_view bytes, size_t most_bytes) {
  fill(prefix_, kPrefixBytes, bytes);
  if (prefix_.size() < kPrefixBytes) return false;
  uint32_t size = 0;
  std::memcpy(&size, &prefix_[1], sizeof size);
  size = be32toh(size);
  check_size(size, most_bytes);

  const size_t count = std::min(bytes.size(), size - message_.size());
  counted_bytes_ += count;
  if ((load_.request_bytes += count) > std::max(kMostRequestBytes, 2 * most_bytes) && size > kProbeBytes) {
    throw overloaded();
  }
  if (message_.empty()) message_.reserve(std::min<size_t>(size, kMostReservedBytes));
  fill(message_, size, bytes);
  return message_.size() == size;
}

std::string_view GrpcCall::message(size_t most_bytes) {
  check_size(message_.size(), most_bytes);
  if (std::exchange(prefix_[0], 0) == 0) return message_;
  if (encoding_ != "gzip" && encoding_ != "deflate") {
    throw unimplemented("The request is compressed with '{}', not gzip or deflate", encoding_);
  }
  message_ = decompress(message_, encoding_ == "gzip" ? Compression::kGzip : Compression::kZlib, most_bytes);
  return message_;
}

void GrpcCall::drop_message() {
  std::string().swap(message_);
  load_.request_bytes -= std::exchange(counted_bytes_, 0);
}

void GrpcCall::reply(Outcome<std::string> response) { connection_->reply(*this, std::move(response)); }

void GrpcCall::set_response(std::string response) {
  response_ = std::move(response);
  load_.reply_bytes += response_.size();
  const uint32_t size = htobe32(response_.size());
  std::memcpy(&response_prefix_[1], &size, sizeof size);
}

size_t GrpcCall::read_response(std::span<char> into) {
  size_t count = 0;
  if (sent_bytes_ < kPrefixBytes) {
    count = std::string_view(response_prefix_.data(), kPrefixBytes).copy(into.data(), into.size(), sent_bytes_);
  }
  if (count < into.size()) {
    count += response_.copy(&into[count], into.size() - count, sent_bytes_ + count - kPrefixBytes);
  }
  sent_bytes_ += count;
  return count;
}

}  // namespace tensormill::serving
