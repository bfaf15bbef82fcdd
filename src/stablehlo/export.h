// A step as one StableHLO function, for the compilers of TPUs and other accelerators. Any thread may call it.
#pragma once

#include <string>
#include <vector>

#include "runtime/session.h"

namespace tensormill::stablehlo {

// An argument or a result of the function.
struct Port {
  std::string name;
  DType dtype;
  Dims dims;
};

struct Request {
  struct Feed {
    std::string name;
    Output output;
    Dims dims;
    Tensor constant;  // If given, the feed always has this value, and is no argument.
  };

  struct Fetch {
    std::string name;
    Output output;
  };

  std::vector<Feed> feeds;
  std::vector<Fetch> fetches;
};

// If the step draws random numbers, there is one more argument, "random_step". If it checks its data, there is one
// more result, "checks_passed", since StableHLO has no errors.
struct Exported {
  std::string text;
  std::vector<Port> arguments;
  std::vector<Port> results;
};

// The session's variables become constants. Throws for the first node that cannot be exported, and names it.
Exported export_step(Session& session, const Request& request);

}  // namespace tensormill::stablehlo
