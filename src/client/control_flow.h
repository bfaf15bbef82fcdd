// Branches and loops whose values are separate arguments. graph/control_flow.h has the forms that take lists.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "graph/control_flow.h"

namespace tensormill::client {

using tensormill::cond;
using tensormill::while_loop;

//     cond(x > 0, [&] { return x * 2; }, [&] { return -x; })
inline Output cond(Output predicate, const std::function<Output()>& if_true, const std::function<Output()>& if_false,
                   const std::string& name = "cond") {
  const auto listed = [](const std::function<Output()>& branch) { return [&] { return std::vector{branch()}; }; };
  return tensormill::cond(predicate, listed(if_true), listed(if_false), name).front();
}

//     auto [count, power] = while_loop([](Output i, Output) { return i < 10; },
//                                      [](Output i, Output x) { return std::array{i + 1, x * 2}; }, {zero, one});
template <typename Test, typename Body, size_t N>
std::array<Output, N> while_loop(Test test, Body body, const Output (&initial)[N], const LoopOptions& options = {}) {
  const auto spread = [](const std::vector<Output>& list) {
    std::array<Output, N> values;
    for (size_t i = 0; i < N; ++i) values[i] = list[i];
    return values;
  };
  const TestBuilder listed_test = [&](const std::vector<Output>& list) { return std::apply(test, spread(list)); };
  const BodyBuilder listed_body = [&](const std::vector<Output>& list) {
    const std::array<Output, N> next{std::apply(body, spread(list))};
    return std::vector(next.begin(), next.end());
  };
  return spread(tensormill::while_loop(listed_test, listed_body, initial, options));
}

}  // namespace tensormill::client
