#include "base/counters.h"

namespace tensormill {

Counters& counters() {
  static Counters instance;
  return instance;
}

}  // namespace tensormill
