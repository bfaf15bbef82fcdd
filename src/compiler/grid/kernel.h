// A kernel for a GPU: a grid of blocks, each of kBlockThreads threads. Like ir::Kernel it holds no size or address.
//
// A block runs the phases in turn, and its threads meet between them. A phase is one loop nest, whose loops count
// either places, which are independent, or terms, which its reductions combine. Each block takes a span of the places,
// and a team of its threads shares the terms of one place.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/kernel.h"

namespace tensormill::ir {

inline constexpr int kBlockShift = 8;
inline constexpr int kBlockThreads = 1 << kBlockShift;

// What a load, index or store does at its position.
enum class AccessMode : uint8_t {
  kPlain,
  kImmediate,     // A load of one constant, whose bits stand in place of the address.
  kAtomic,        // Other threads may combine values there too.
  kReduce,        // It stores once for each place, after the terms.
  kReduceAfresh,  // Likewise, ignoring what was there.
  kSumAfresh,     // Likewise, for a sum that starts from +0 and not from its identity, -0.
};

struct GridKernel {
  // The kernel's argument is an array of 64-bit words. This is an index into it.
  using Word = int32_t;
  static constexpr Word kNoWord = -1;

  // The words that start a phase. They count tiles, as the extents below do.
  enum Header : uint8_t { kPlaces, kSpan, kTerms, kTermsInPart, kTeamShift, kGuard, kHeaderWords };

  // The words that follow for each loop. n / extent is (n * multiplier / 2**32 + n) >> shift, for n below 2**31.
  enum Loop : uint8_t { kExtent, kMultiplier, kShift, kLoopWords };

  // The word of each loop's stride, or kNoWord where that is zero. Accesses with equal strides share one.
  using Route = std::vector<Word>;

  struct Use {
    Word base = kNoWord;  // An address, or an index's first value.
    int route = 0;
    AccessMode mode = AccessMode::kPlain;
    int vector_loop = -1;  // Along this loop, the lanes of a tile are neighbours and aligned as one.

    bool operator==(const Use&) const = default;
  };

  struct Phase {
    std::vector<Statement> body;
    std::vector<Use> uses;  // One for each access.
    std::vector<Route> routes;
    std::vector<int> lanes;  // For each loop: the iterations that a thread takes at once. Together they are a tile.
    Word header = 0;
    int place_rank = 0;  // The loops over places come first.
    int term_rank = 0;
    bool is_along_terms = false;  // Neighbouring threads take neighbouring terms, and not places.
    int terms_at_once = 1;        // Loads for this many tiles are under way together.
    bool has_parts = false;       // The first loop chooses which kTermsInPart terms to take.
    bool is_guarded = false;      // It does nothing if the bool at kGuard is true.
    bool is_wide = false;         // Counts or positions need more than 31 bits.

    bool operator==(const Phase&) const = default;
  };

  std::vector<Phase> phases;
  int words = 0;

  bool operator==(const GridKernel&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const GridKernel& kernel) {
    for (const Phase& phase : kernel.phases) {
      hash = Hash::combine(std::move(hash), phase.routes, phase.lanes);
      for (const Statement& s : phase.body) hash = Hash::combine(std::move(hash), s.dtype, s.fn, s.operands);
    }
    return hash;
  }
};

}  // namespace tensormill::ir
