#include "compiler/codegen/cpu_target.h"

#include <absl/strings/str_join.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include <set>

#include "base/switches.h"

namespace tensormill::codegen {
namespace {

CpuTarget detect() {
  llvm::StringMap<bool> has = llvm::sys::getHostCPUFeatures();
  if (is_switched_on("TENSORMILL_NO_AVX512")) {
    for (auto& [name, present] : has) present &= !name.starts_with("avx512") && !name.starts_with("avx10");
  }
  std::set<std::string> features;
  for (const auto& [name, present] : has) features.insert((present ? "+" : "-") + name.str());

  const bool avx = has.lookup("avx");
  const bool avx512 = has.lookup("avx512bw") && has.lookup("avx512dq") && has.lookup("avx512vl");
  const int register_bytes = avx512 ? 64 : avx ? 32 : 16;
  return {.name = llvm::sys::getHostCPUName().str(),
          .features = absl::StrJoin(features, ","),
          .register_bytes = register_bytes,
          .lanes = register_bytes / static_cast<int>(sizeof(float)),
          .masks = avx512 ? Masks::kAll
                   : avx  ? Masks::kWordLoads
                          : Masks::kNone};
}

}  // namespace

const CpuTarget& host_target() {
  static const CpuTarget target = detect();
  return target;
}

}  // namespace tensormill::codegen
