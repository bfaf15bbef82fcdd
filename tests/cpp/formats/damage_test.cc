// Each fuzz target, on its seeds and on damaged copies of them.
#include <gtest/gtest.h>

#include <random>

#include "target.h"

namespace tensormill::fuzz {
namespace {

TEST(DamagedInput, IsAcceptedOrProperlyRefusedByEveryParser) {
  std::mt19937 random(0);
  for (const auto& [name, target] : targets()) {
    int refused = 0;
    const auto offer = [&](const std::string& input) {
      try {
        refused += static_cast<int>(!target.accepts(input));
      } catch (const std::exception& error) {
        ADD_FAILURE() << name << ": " << error.what() << "\non " << testing::PrintToString(input);
      }
    };
    for (const std::string& seed : target.seeds()) {
      EXPECT_NO_THROW(target.parse(seed)) << name;
      for (size_t i = 0; i < seed.size(); ++i) {
        offer(seed.substr(0, i));
        for (const uint32_t bits : {1U << (random() % 8), static_cast<uint32_t>(random())}) {
          std::string flipped = seed;
          flipped[i] = static_cast<char>(flipped[i] ^ bits);
          offer(flipped);
        }
      }
    }
    if (name != "text_lines" && name != "csv_records" &&
        name != "fixed_length_records") {  // Nearly any bytes are those.
      EXPECT_GT(refused, 0) << name;
    }
  }
}

}  // namespace
}  // namespace tensormill::fuzz
