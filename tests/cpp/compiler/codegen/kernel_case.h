// A kernel together with its arguments, which checks compiled code against the reference scalar functions.
#pragma once

#include <vector>

#include "base/tensor.h"
#include "compiler/codegen/cpu_target.h"
#include "compiler/kernel.h"
#include "compiler/sample_values.h"

namespace tensormill::codegen {

// The host, and stand-ins that run on it for CPUs with 16-byte vectors, and with 16 lanes and masks.
std::vector<CpuTarget> test_targets();

class KernelCase {
 public:
  using Id = int16_t;
  struct Position {
    Dims strides;  // The last decides the ir::Stride.
    int64_t base = 0;
    Id offset = ir::Statement::kNone;
  };

  explicit KernelCase(Dims extents);

  Id load(const Tensor& from, const Position& position);
  Id index(const Position& position);
  Id map(ir::Fn fn, DType dtype, std::vector<Id> operands);
  // A float result may be `ulps` from the reference.
  void store(const Tensor& to, const Position& position, ir::Fn fn, Id value, int ulps = 0);

  const ir::Kernel& kernel() const { return kernel_; }

  // Runs on copies of the tensors that end at a guard page, and again on copies that begin at one.
  void check(ir::KernelFunction function) const;
  void check(const CpuTarget& target) const;

 private:
  struct Buffer {
    Tensor tensor;
    int ulps = 0;
    Id last_value = ir::Statement::kNone;
  };
  struct Access {
    int64_t buffer;
    Position position;
  };

  Id add_access(ir::Statement statement, const Tensor& tensor, const Position& position);
  std::vector<int64_t> geometry() const;
  std::vector<int64_t> positions(const Position& position, std::span<const Tensor> values) const;
  std::vector<Tensor> expected_buffers() const;

  Dims extents_;
  ir::Kernel kernel_;
  std::vector<Buffer> buffers_;
  std::vector<Access> accesses_;
};

}  // namespace tensormill::codegen
