// An object of cuDNN's graph API: its attributes are set, it is finalized, and then others can be read. Copies share
// the object, and it keeps alive the descriptors that it was given.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "cuda/api/cudnn_api.h"

namespace tensormill::cuda {

class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t handle() const { return handle_.get(); }

  template <typename T, size_t count>
  Descriptor& set(Name name, const std::array<T, count>& values) {
    cudnn_api().cudnnBackendSetAttribute(handle(), name, type_of(T{}), count, values.data());
    return *this;
  }

  template <typename T>
  Descriptor& set(Name name, T value) {
    return set(name, std::array{value});
  }

  Descriptor& set(Name name, const Descriptor& part);
  Descriptor& finalize();

  int64_t integer(Name name) const;
  std::vector<cudnnBackendNumericalNote_t> notes(Name name) const;
  Descriptor part(Name name, cudnnBackendDescriptorType_t type) const;
  std::vector<Descriptor> parts(Name name, cudnnBackendDescriptorType_t type) const;

 private:
  static cudnnBackendAttributeType_t type_of(int64_t) { return CUDNN_TYPE_INT64; }
  static cudnnBackendAttributeType_t type_of(float) { return CUDNN_TYPE_FLOAT; }
  static cudnnBackendAttributeType_t type_of(double) { return CUDNN_TYPE_DOUBLE; }
  static cudnnBackendAttributeType_t type_of(const void*) { return CUDNN_TYPE_VOID_PTR; }
  static cudnnBackendAttributeType_t type_of(cudnnHandle_t) { return CUDNN_TYPE_HANDLE; }
  static cudnnBackendAttributeType_t type_of(cudnnDataType_t) { return CUDNN_TYPE_DATA_TYPE; }
  static cudnnBackendAttributeType_t type_of(cudnnConvolutionMode_t) { return CUDNN_TYPE_CONVOLUTION_MODE; }
  static cudnnBackendAttributeType_t type_of(cudnnBackendHeurMode_t) { return CUDNN_TYPE_HEUR_MODE; }

  // Returns how many values it wrote.
  int64_t read(Name name, cudnnBackendAttributeType_t type, int64_t limit, void* values) const;

  std::vector<Descriptor> sources_;
  std::shared_ptr<void> handle_;
};

}  // namespace tensormill::cuda
