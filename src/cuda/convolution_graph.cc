#include "cuda/convolution_graph.h"

namespace tensormill::cuda {
namespace {

// The arrays' identifiers.
constexpr int64_t kInput = 'x';
constexpr int64_t kFilter = 'w';
constexpr int64_t kOutput = 'y';

// No engine asks for more.
constexpr int64_t kAlignment = 32;

struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name input, filter, output, geometry, alpha, beta;
  std::array<int64_t, 3> arguments;  // The operands, then the result.
};

// In the order of ir::Convolution::Pass.
constexpr std::array<PassNames, 3> kPasses{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {kInput, kFilter, kOutput}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {kOutput, kFilter, kInput}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {kInput, kOutput, kFilter}},
}};

// A dense array, in the order of its axes in memory.
struct Extents {
  int64_t count, height, width, channels;

  int64_t elements() const { return count * height * width * channels; }
};

// Of the input, the filter and the output. cuDNN infers groups from a filter with fewer channels than the input.
std::array<Extents, 3> extents_of(const ir::Convolution& convolution) {
  const auto& [rows, columns] = convolution.windows;
  const int64_t in = convolution.in_channels;
  const int64_t out = convolution.is_depthwise ? in : convolution.out_channels;
  return {{{convolution.batch, rows.input, columns.input, in},
           {out, rows.taps, columns.taps, convolution.is_depthwise ? 1 : in},
           {convolution.batch, rows.output, columns.output, out}}};
}

cudnnDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat16: return CUDNN_DATA_HALF;
    case DType::kBFloat16: return CUDNN_DATA_BFLOAT16;
    case DType::kFloat32: return CUDNN_DATA_FLOAT;
    case DType::kFloat64: return CUDNN_DATA_DOUBLE;
    default: throw unimplemented("cuDNN has no convolution of {}", to_string(dtype));
  }
}

// cuDNN always lists the channels second. Only the strides say that they come last.
Descriptor describe_array(int64_t id, Extents extents, DType dtype) {
  const auto [count, height, width, channels] = extents;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, data_type(dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, std::array{count, channels, height, width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, std::array{height * width * channels, int64_t{1}, width * channels, channels})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kAlignment)
      .finalize();
}

Descriptor describe_geometry(const ir::Convolution& convolution, DType dtype) {
  const auto& [rows, columns] = convolution.windows;
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, dtype == DType::kFloat64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CROSS_CORRELATION)
      .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, int64_t{2})
      .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, std::array{rows.padding, columns.padding})
      .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, std::array{rows.padding, columns.padding})
      .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, std::array{rows.dilation, columns.dilation})
      .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, std::array{rows.stride, columns.stride})
      .finalize();
}

}  // namespace

Descriptor convolution_graph(cudnnHandle_t handle, const ir::Convolution& convolution, DType dtype) {
  const PassNames& names = kPasses[static_cast<int>(convolution.pass)];
  const auto [input, filter, output] = extents_of(convolution);
  Descriptor operation(names.operation);
  operation.set(names.input, describe_array(kInput, input, dtype))
      .set(names.filter, describe_array(kFilter, filter, dtype))
      .set(names.output, describe_array(kOutput, output, dtype))
      .set(names.geometry, describe_geometry(convolution, dtype));
  if (dtype == DType::kFloat64) {
    operation.set(names.alpha, 1.0).set(names.beta, 0.0);
  } else {
    operation.set(names.alpha, 1.0F).set(names.beta, 0.0F);
  }
  operation.finalize();
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle)
      .finalize();
}

Descriptor convolution_arguments(ir::Convolution::Pass pass, const void* first, const void* second, void* result,
                                 void* scratch) {
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, std::array<const void*, 3>{first, second, result})
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, kPasses[static_cast<int>(pass)].arguments)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, scratch)
      .finalize();
}

std::array<int64_t, 3> element_counts(const ir::Convolution& convolution) {
  const auto [input, filter, output] = extents_of(convolution);
  return {input.elements(), filter.elements(), output.elements()};
}

}  // namespace tensormill::cuda
