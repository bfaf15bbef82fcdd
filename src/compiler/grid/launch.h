// One launch of a grid kernel, and the choice of which sweeps share it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "compiler/grid/sweep.h"

namespace tensormill::ir {

struct Launch {
  // A word of the arguments that counts bytes from the start of a buffer.
  struct Address {
    GridKernel::Word word;
    int buffer;
  };

  GridKernel kernel;
  int64_t blocks = 1;
  std::vector<int64_t> arguments;
  std::vector<Address> addresses;
};

// Sweeps that run as the phases of one kernel. Blocks cannot wait for each other, so the places of every phase divide
// into the same number of units, and a unit needs nothing that another stores. That is how a softmax makes its passes
// over a row, how a product gets its epilogue, and how a chain of small steps, as a single unit, costs one launch.
class Convoy {
 public:
  explicit Convoy(Sweep first);

  // Takes the sweep as its last, unless that would leave too much work to too few blocks.
  bool admit(Sweep& sweep, int multiprocessors);

  const std::vector<Sweep>& sweeps() const { return sweeps_; }
  Launch launch(const std::vector<Buffer>& buffers) const;

 private:
  // How the sweeps use one buffer.
  struct Reach {
    int64_t shared_out = 0;  // The elements that the units divide evenly among them. Zero if one may go anywhere.
    bool is_written = false;
  };
  using Reaches = absl::flat_hash_map<int, Reach>;

  static Reaches reaches_of(const Sweep& sweep);

  std::vector<Sweep> sweeps_;
  Reaches reaches_;
  int64_t units_;
  bool is_in_step_ = true;  // All have the first one's places, and each place is a unit.
  size_t heaviest_ = 0;
  size_t statements_;
};

std::string to_string(const Convoy& convoy);

}  // namespace tensormill::ir
