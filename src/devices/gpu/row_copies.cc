#include "devices/gpu/row_copies.h"

#include <bit>
#include <vector>

#include "compiler/grid/launch.h"

namespace tensormill::gpu {
namespace {

using ir::Statement;

constexpr DType kWord = DType::kUInt32;

// The rows are at offsets from address zero, which a table gives in pairs.
enum Buffer : uint8_t { kTable, kAllMemory };

ir::Launch launch_for(int64_t rows, int64_t words, int multiprocessors) {
  ir::Schedule schedule{.buffers = {{.dtype = DType::kInt64}, {.dtype = kWord}}};
  ir::LoopNest nest{.kernel = {.rank = 2}, .extents = {rows, words}};
  const auto offset = [&](int column) {
    return nest.append({Statement::Kind::kLoad, DType::kInt64}, {kTable, column, {2, 0}});
  };
  Statement store{.kind = Statement::Kind::kStore, .dtype = kWord, .offset = offset(0)};
  store.operands[0] =
      nest.append({.kind = Statement::Kind::kLoad, .dtype = kWord, .offset = offset(1)}, {kAllMemory, 0, {0, 1}});
  nest.append(store, {kAllMemory, 0, {0, 1}});
  return ir::Convoy(ir::sweeps_of(nest, schedule, multiprocessors).front()).launch(schedule.buffers);
}

}  // namespace

void queue_row_copies(Gpu& gpu, std::span<const DeviceMemory::Copy> copies, int64_t words) {
  std::vector<int64_t> offsets;
  for (const auto& [to, from] : copies) {
    for (const void* row : {static_cast<const void*>(to), from}) offsets.push_back(std::bit_cast<int64_t>(row) / 4);
  }
  const Tensor table = Tensor::borrow(DType::kInt64, {std::ssize(offsets)}, offsets.data()).in(&gpu);
  ir::Launch launch = launch_for(std::ssize(copies), words, gpu.driver().properties().multiprocessors);
  for (const auto& [word, buffer] : launch.addresses) {
    if (buffer == kTable) launch.arguments[word] += std::bit_cast<int64_t>(table.data());
  }
  const Driver::Function function = gpu.compile({&launch.kernel, 1}).front();
  const auto lock = gpu.lock_stream();
  gpu.driver().launch(function, launch.blocks, ir::kBlockThreads, std::as_bytes(std::span(launch.arguments)));
}

}  // namespace tensormill::gpu
