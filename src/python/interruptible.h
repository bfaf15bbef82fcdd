#pragma once

#include "python/bindings.h"
#include "runtime/session.h"

namespace tensormill::python {

// Does work that may wait for a cluster, without the GIL, and with options by which Ctrl-C ends it.
template <typename Work>
auto interruptibly(Work work) {
  ReleasedGil gil;
  return work(RunOptions{.is_interrupted = [&gil] { return gil.is_interrupted(); }});
}

}  // namespace tensormill::python
