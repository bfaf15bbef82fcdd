// libFuzzer's entry points. TENSORMILL_FUZZ_TARGET chooses the target, and without it the program lists them. If
// TENSORMILL_FUZZ_SEEDS names a directory, the target's seeds are first written there.
#include <cstdint>
#include <cstdlib>

#include "base/file_system.h"
#include "target.h"

namespace {

const tensormill::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const auto& targets = tensormill::fuzz::targets();
  const char* name = std::getenv("TENSORMILL_FUZZ_TARGET");
  if (name == nullptr || !targets.contains(name)) {
    for (const auto& [known, target] : targets) fmt::print("{}\n", known);
    std::exit(name == nullptr ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  chosen = &targets.at(name);
  if (const char* directory = std::getenv("TENSORMILL_FUZZ_SEEDS")) {
    int number = 0;
    for (const std::string& seed : chosen->seeds()) {
      tensormill::replace_file(fmt::format("{}/seed{}", directory, ++number), seed);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen->accepts({reinterpret_cast<const char*>(data), size});
  return 0;
}
