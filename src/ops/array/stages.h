// Loops that store to addresses which come from their data.
//
// Some virtual machines turn off speculative store bypass. A load then waits until every earlier store has its address,
// so such a loop runs one iteration at a time unless it finds the addresses of several iterations first.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

namespace tensormill::ops {

template <typename T, size_t... kIndex>
[[gnu::always_inline]] inline void pass_through(std::index_sequence<kIndex...> indices,
                                                const std::array<T, sizeof...(kIndex)>& values, const auto& stage,
                                                const auto&... later) {
  if constexpr (sizeof...(later) == 0) {
    (stage(values[kIndex]), ...);
  } else {
    pass_through(indices, std::array<decltype(stage(values[0])), sizeof...(kIndex)>{stage(values[kIndex])...},
                 later...);
  }
}

// Gives each number from `begin` up to `end` to the first stage, what that returns to the second, and so on. Each stage
// takes them in order, but may be a few ahead of the next.
[[gnu::always_inline]] inline void run_in_stages(size_t begin, size_t end, const auto&... stages) {
  for (; begin + 4 <= end; begin += 4) {
    pass_through(std::make_index_sequence<4>(), std::array{begin, begin + 1, begin + 2, begin + 3}, stages...);
  }
  for (; begin < end; ++begin) pass_through(std::make_index_sequence<1>(), std::array{begin}, stages...);
}

}  // namespace tensormill::ops
