// What the files behind serving/rpc.h share.
#pragma once

#include <google/protobuf/arena.h>

#include <array>

#include "serving/apis.pb.h"
#include "serving/rpc.h"

namespace tensormill::serving {

namespace proto = tensorflow::serving;

// Holds a request. A small one lies within it, and one whose few bytes stand for too many objects is refused.
class RequestArena {
 public:
  explicit RequestArena(const Rpc& rpc);

  template <typename T>
  const T& parse() {
    T& message = *google::protobuf::Arena::CreateMessage<T>(&arena_);
    parse_into(message);
    return message;
  }

 private:
  void parse_into(google::protobuf::MessageLite& message);

  const Rpc& rpc_;
  alignas(16) std::array<char, 8192> first_block_;
  google::protobuf::Arena arena_;
};

// Throws if it names no model.
ModelSpec spec_of(const proto::ModelSpec& spec);

// The spec that a reply echoes.
void describe(const Servable& model, proto::ModelSpec& spec);

}  // namespace tensormill::serving
