// A lookup table. A static one is filled once, and a mutable one at any time. Any thread may use it.
#pragma once

#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace tensormill::ops {

class Table final : public Object {
 public:
  // TensorFlow saves a dense table as its array of buckets, in which two keys are only marks.
  struct Buckets {
    Tensor empty_key;
    Tensor deleted_key;
    int64_t least_count = 0;  // None if the table is not dense.
    float max_load = 0;

    bool operator==(const Buckets&) const = default;
  };

  struct Spec {
    std::string name;
    DType key_dtype;
    DType value_dtype;
    Dims value_dims;
    bool is_mutable;
    Buckets buckets;

    bool operator==(const Spec&) const = default;
  };

  explicit Table(Spec spec);
  ~Table() override;

  const Spec& spec() const { return spec_; }
  int64_t size() const;

  // `fallback` is one value, or one for each key.
  Tensor find(const Tensor& keys, const Tensor& fallback) const;

  void insert(const Tensor& keys, const Tensor& values);
  void remove(const Tensor& keys);

  // Replaces the contents. A static table accepts only what it already has, and one value for a key.
  void assign(const Tensor& keys, const Tensor& values);

  // The keys and the values, as a checkpoint has them.
  std::vector<Tensor> exported() const;
  void import(const Tensor& keys, const Tensor& values);

 private:
  class Entries;

  bool is_dense() const { return spec_.buckets.least_count > 0; }
  bool is_mark(const Tensor& keys, int64_t i) const;
  std::unique_ptr<Entries> no_entries() const;
  const Entries& initialized() const;
  Entries& changeable();
  Dims dims_of_values(const Tensor& keys) const;
  void check_keys(const Tensor& keys, DType value) const;
  void check_pairs(const Tensor& keys, const Tensor& values) const;
  std::vector<Tensor> in_buckets(const Tensor& keys, const Tensor& values) const;

  Spec spec_;
  mutable std::shared_mutex mutex_;
  std::unique_ptr<Entries> entries_;  // Null until it is initialised.
};

}  // namespace tensormill::ops
