#include "devices/cpu/transposition.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "devices/cpu/contractions/algorithms.h"

namespace tensormill::cpu {
namespace {

constexpr int kHighestRank = 5;
constexpr int64_t kShortestSide = 8;

// A block's rows lie on few enough pages for the TLB, and each is long enough to fetch ahead in.
constexpr int64_t kSideOfBlock = 64;

// Narrow elements go through a square on the stack, since rows a power of two apart would evict each other.
template <typename T>
void transpose_block(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to) {
  static const InstructionSet& best = *instruction_sets().front();
  if constexpr (std::is_same_v<T, float>) {
    best.float32.transpose(from, rows, columns, to);
  } else if constexpr (std::is_same_v<T, double>) {
    best.float64.transpose(from, rows, columns, to);
  } else {
    std::array<std::array<T, kSideOfBlock>, kSideOfBlock> square;
    for (int64_t i = 0; i < rows; ++i) std::memcpy(square[i].data(), from.row(i), columns * sizeof(T));
    for (int64_t j = 0; j < columns; ++j) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < rows; ++i) to.row(j)[i] = square[i][j];
    }
  }
}

template <typename T>
void transpose_loops(int rank, const int64_t* extents, const T* from, const int64_t* from_strides, T* to,
                     const int64_t* to_strides) {
  if (rank > 2) {
    for (int64_t i = 0; i < extents[0]; ++i) {
      transpose_loops(rank - 1, extents + 1, from + i * from_strides[0], from_strides + 1, to + i * to_strides[0],
                      to_strides + 1);
    }
    return;
  }
  transpose_matrix<T>({from, from_strides[1]}, extents[1], extents[0], {to, to_strides[0]});
}

template <typename T, int kRank>
void transpose(void* const* buffers, const int64_t* geometry) {
  const auto start = [&](const int64_t* access) {
    return reinterpret_cast<T*>(static_cast<std::byte*>(buffers[access[0]]) + access[1]);
  };
  const int64_t* load = geometry + kRank;
  const int64_t* store = load + 2 + kRank;
  transpose_loops<T>(kRank, geometry, start(load), load + 2, start(store), store + 2);
}

template <typename T>
ir::KernelFunction of_rank(int rank) {
  return std::array{transpose<T, 2>, transpose<T, 3>, transpose<T, 4>, transpose<T, kHighestRank>}[rank - 2];
}

}  // namespace

template <typename T>
void transpose_matrix(Strided<const T> from, int64_t rows, int64_t columns, Strided<T> to) {
  for (int64_t j = 0; j < columns; j += kSideOfBlock) {
    for (int64_t i = 0; i < rows; i += kSideOfBlock) {
      transpose_block<T>({from.row(i) + j, from.stride}, std::min(kSideOfBlock, rows - i),
                         std::min(kSideOfBlock, columns - j), {to.row(j) + i, to.stride});
    }
  }
}

template void transpose_matrix(Strided<const float>, int64_t, int64_t, Strided<float>);
template void transpose_matrix(Strided<const double>, int64_t, int64_t, Strided<double>);

ir::KernelFunction transposition_for(const ir::LoopNest& nest) {
  const auto& [rank, body] = nest.kernel;
  if (rank < 2 || rank > kHighestRank || body.size() != 2 || body[0].kind != ir::Statement::Kind::kLoad ||
      body[0].stride != ir::Stride::kAny || body[1].stride != ir::Stride::kUnit || body[1].fn != ir::Fn::kCopy ||
      body[1].offset != ir::Statement::kNone) {
    return nullptr;
  }
  const ir::Access& store = nest.accesses[1];
  if (nest.accesses[0].strides[rank - 2] != 1 || !ir::Layout{nest.extents, store.strides}.is_injective() ||
      std::min(nest.extents[rank - 2], nest.extents[rank - 1]) < kShortestSide) {
    return nullptr;
  }
  switch (size_of(body[0].dtype)) {
    case 1: return of_rank<uint8_t>(rank);
    case 2: return of_rank<uint16_t>(rank);
    case 4: return of_rank<float>(rank);
    default: return of_rank<double>(rank);
  }
}

}  // namespace tensormill::cpu
