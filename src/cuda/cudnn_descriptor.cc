#include "cuda/cudnn_descriptor.h"

#include <algorithm>

#include "cuda/context.h"

namespace tensormill::cuda {

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t created = nullptr;
  cudnn_api().cudnnBackendCreateDescriptor(type, &created);
  handle_ = own(created, cudnn_api().cudnnBackendDestroyDescriptor);
}

Descriptor& Descriptor::set(Name name, const Descriptor& part) {
  cudnnBackendDescriptor_t value = sources_.emplace_back(part).handle();
  cudnn_api().cudnnBackendSetAttribute(handle(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value);
  return *this;
}

Descriptor& Descriptor::finalize() {
  cudnn_api().cudnnBackendFinalize(handle());
  return *this;
}

int64_t Descriptor::integer(Name name) const {
  int64_t value = 0;
  read(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

std::vector<cudnnBackendNumericalNote_t> Descriptor::notes(Name name) const {
  constexpr int64_t kKindsOfNote = 10;
  std::vector<cudnnBackendNumericalNote_t> values(kKindsOfNote);
  values.resize(read(name, CUDNN_TYPE_NUMERICAL_NOTE, kKindsOfNote, values.data()));
  return values;
}

// cuDNN fills descriptors that the caller has made.
Descriptor Descriptor::part(Name name, cudnnBackendDescriptorType_t type) const {
  Descriptor result(type);
  result.sources_.push_back(*this);
  cudnnBackendDescriptor_t value = result.handle();
  read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value);
  return result;
}

std::vector<Descriptor> Descriptor::parts(Name name, cudnnBackendDescriptorType_t type) const {
  int64_t count = 0;
  cudnn_api().cudnnBackendGetAttribute(handle(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count, nullptr);
  std::vector<Descriptor> results;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t i = 0; i < count; ++i) {
    results.emplace_back(type).sources_.push_back(*this);
    handles.push_back(results.back().handle());
  }
  if (count > 0) count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, handles.data());
  results.erase(results.begin() + count, results.end());
  return results;
}

int64_t Descriptor::read(Name name, cudnnBackendAttributeType_t type, int64_t limit, void* values) const {
  int64_t count = 0;
  cudnn_api().cudnnBackendGetAttribute(handle(), name, type, limit, &count, values);
  return std::min(count, limit);
}

}  // namespace tensormill::cuda
