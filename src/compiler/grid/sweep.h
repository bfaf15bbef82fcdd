// Loop nests as a grid sweeps them: which loops are independent, and in what order threads should take them.
#pragma once

#include <vector>

#include "compiler/grid/kernel.h"
#include "compiler/schedule.h"

namespace tensormill::ir {

struct Sweep {
  LoopNest nest;                  // Its loops over places come first, and none has an extent of 1.
  std::vector<AccessMode> modes;  // One for each access.
  int place_rank = 0;
  bool is_along_terms = false;
  std::vector<int> lanes;  // For each loop, if it is a product. Then its tiles are the last loops over places.
  int64_t span = 1;        // The places that one block would best take.
  int64_t parts = 1;       // If more than one: the extent of the first loop, which divides the terms.

  int64_t places() const;
  int64_t terms() const;  // In all the parts.
  int64_t iterations() const { return places() / parts * terms(); }
  Dims place_extents() const { return {nest.extents.begin(), nest.extents.begin() + place_rank}; }
};

// The sweeps that do a nest's work, in order. There are several if its stores reduce along different loops, or if a
// reduction has too few places to occupy the GPU: then parts of it go to new buffers, to be combined in order.
//
// Copies that meet at one position race, and other stores are atomic. order_scatters() has made that harmless.
std::vector<Sweep> sweeps_of(const LoopNest& nest, Schedule& schedule, int multiprocessors);

// A reduction whose buffer was only just filled with its identity, or zero, overwrites that buffer, and the fill goes.
void drop_fills(Schedule& schedule);

}  // namespace tensormill::ir
