#include "compiler/codegen/kernel_case.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <utility>

#include "compiler/codegen/cpu_compiler.h"
#include "devices/cpu/jit.h"

namespace tensormill::codegen {
namespace {

using ir::Fn;
using ir::Statement;
using Kind = Statement::Kind;

class GuardedCopy {
 public:
  GuardedCopy(const Tensor& tensor, bool at_end) {
    const size_t page = getpagesize();
    const size_t usable = (tensor.bytes() + page - 1) / page * page;
    size_ = usable + 2 * page;
    mapping_ = static_cast<char*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(mapping_ + page, usable, PROT_READ | PROT_WRITE);
    data_ = std::memcpy(mapping_ + page + (at_end ? usable - tensor.bytes() : 0), tensor.data(), tensor.bytes());
  }
  GuardedCopy(const GuardedCopy&) = delete;
  ~GuardedCopy() { munmap(mapping_, size_); }

  void* data() const { return data_; }

 private:
  char* mapping_;
  size_t size_;
  void* data_;
};

}  // namespace

std::vector<CpuTarget> test_targets() {
  std::vector<CpuTarget> targets{host_target(), host_target()};
  targets[1].lanes = 16;
  targets[1].masks = Masks::kAll;
#ifdef __x86_64__
  targets.push_back({.name = "x86-64", .register_bytes = 16, .lanes = 4});
#endif
  return targets;
}

KernelCase::KernelCase(Dims extents)
    : extents_(std::move(extents)), kernel_{.rank = static_cast<int>(extents_.size())} {}

KernelCase::Id KernelCase::add_access(Statement statement, const Tensor& tensor, const Position& position) {
  const auto found = std::ranges::find(buffers_, tensor.data(), [](const Buffer& b) { return b.tensor.data(); });
  accesses_.push_back({found - buffers_.begin(), position});
  if (tensor && found == buffers_.end()) buffers_.push_back({tensor});
  statement.stride = ir::stride_kind(position.strides.back());
  statement.offset = position.offset;
  kernel_.body.push_back(statement);
  return static_cast<Id>(kernel_.body.size() - 1);
}

KernelCase::Id KernelCase::load(const Tensor& from, const Position& position) {
  return add_access({.kind = Kind::kLoad, .dtype = from.dtype()}, from, position);
}

KernelCase::Id KernelCase::index(const Position& position) {
  return add_access({.kind = Kind::kIndex, .dtype = DType::kInt64}, {}, position);
}

KernelCase::Id KernelCase::map(Fn fn, DType dtype, std::vector<Id> operands) {
  kernel_.body.push_back({.dtype = dtype, .fn = fn});
  std::ranges::copy(operands, kernel_.body.back().operands.begin());
  return static_cast<Id>(kernel_.body.size() - 1);
}

void KernelCase::store(const Tensor& to, const Position& position, Fn fn, Id value, int ulps) {
  add_access({.kind = Kind::kStore, .dtype = to.dtype(), .fn = fn}, to, position);
  kernel_.body.back().operands[0] = value;
  buffers_[accesses_.back().buffer] = {to, ulps, value};
}

std::vector<int64_t> KernelCase::geometry() const {
  std::vector<int64_t> geometry(extents_.begin(), extents_.end());
  auto access = accesses_.begin();
  for (const Statement& statement : kernel_.body) {
    if (!statement.is_access()) continue;
    const auto& [buffer, position] = *access++;
    geometry.push_back(buffer);
    geometry.push_back(position.base * (statement.kind == Kind::kIndex ? 1 : size_of(statement.dtype)));
    geometry.insert(geometry.end(), position.strides.begin(), position.strides.end());
  }
  return geometry;
}

std::vector<int64_t> KernelCase::positions(const Position& position, std::span<const Tensor> values) const {
  std::vector<int64_t> all{position.base};
  for (size_t loop = 0; loop < extents_.size(); ++loop) {
    for (const int64_t start : std::exchange(all, {})) {
      for (int64_t i = 0; i < extents_[loop]; ++i) all.push_back(start + i * position.strides[loop]);
    }
  }
  if (position.offset != Statement::kNone) {
    for (size_t i = 0; i < all.size(); ++i) all[i] += values[position.offset].data<int64_t>()[i];
  }
  return all;
}

std::vector<Tensor> KernelCase::expected_buffers() const {
  std::vector<Tensor> buffers;
  for (const Buffer& buffer : buffers_) buffers.push_back(buffer.tensor.clone());
  std::vector<Tensor> values;
  auto access = accesses_.begin();
  for (const Statement& statement : kernel_.body) {
    std::vector<Tensor> operands;
    for (const Id id : statement.operands) {
      if (id != Statement::kNone) operands.push_back(values[id]);
    }
    if (!statement.is_access()) {
      values.push_back(ir::apply(statement.fn, statement.dtype, operands));
      continue;
    }
    const auto& [buffer, position] = *access++;
    const std::vector<int64_t> at = positions(position, values);
    const Tensor& value = values.emplace_back(statement.dtype, Dims{std::ssize(at)});
    if (statement.kind == Kind::kIndex) {
      std::ranges::copy(at, value.data<int64_t>());
    } else if (statement.kind == Kind::kStore) {
      ir::accumulate(statement.fn, buffers[buffer], at, operands[0]);
    } else {
      for (size_t i = 0; i < at.size(); ++i) copy_elements(buffers[buffer], at[i], value, i, 1);
    }
  }
  return buffers;
}

void KernelCase::check(ir::KernelFunction function) const {
  const std::vector<Tensor> expected = expected_buffers();
  for (const bool at_end : {true, false}) {
    std::deque<GuardedCopy> copies;
    std::vector<void*> pointers;
    for (const Buffer& buffer : buffers_) pointers.push_back(copies.emplace_back(buffer.tensor, at_end).data());
    function(pointers.data(), geometry().data());

    for (size_t k = 0; k < buffers_.size(); ++k) {
      const Tensor actual = Tensor::borrow(expected[k].dtype(), expected[k].dims(), pointers[k]);
      if (actual == expected[k]) continue;
      for (int64_t i = 0; i < actual.size(); ++i) {
        if (agrees(actual, expected[k], i, buffers_[k].ulps)) continue;
        FAIL() << "Element " << i << " from %" << buffers_[k].last_value << " is "
               << testing::PrintToString(actual.number(i)) << ", not " << testing::PrintToString(expected[k].number(i))
               << ", with extents " << testing::PrintToString(extents_) << " in " << to_string(kernel_);
      }
    }
  }
}

void KernelCase::check(const CpuTarget& target) const {
  static std::map<std::string, ir::KernelFunction> compiled;
  ir::KernelFunction& function = compiled[compiler_identity(target) + to_string(kernel_)];
  if (function == nullptr) function = cpu::load_objects(std::array{compile_object(kernel_, target)})[0];
  check(function);
}

}  // namespace tensormill::codegen
