// NVIDIA's driver API, as of CUDA 13.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "cuda/api/function.h"

namespace tensormill::cuda {

using CUdevice = int;
using CUdeviceptr = unsigned long long;
using cuuint64_t = uint64_t;
using CUcontext = struct CUctx_st*;
using CUevent = struct CUevent_st*;
using CUfunction = struct CUfunc_st*;
using CUgraph = struct CUgraph_st*;
using CUgraphExec = struct CUgraphExec_st*;
using CUgraphNode = struct CUgraphNode_st*;
using CUmodule = struct CUmod_st*;
using CUstream = struct CUstream_st*;
struct CUgraphEdgeData;

enum CUresult : int {
  CUDA_SUCCESS = 0,
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NO_DEVICE = 100,
  CUDA_ERROR_PEER_ACCESS_UNSUPPORTED = 217,
  CUDA_ERROR_NOT_READY = 600,
  CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704,
  CUDA_ERROR_TOO_MANY_PEERS = 711,
};

enum CUdevice_attribute : int {
  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
};

enum CUjit_option : int { CU_JIT_ERROR_LOG_BUFFER = 5, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6 };
enum CUstreamCaptureMode : int { CU_STREAM_CAPTURE_MODE_RELAXED = 2 };
enum CUstreamCaptureStatus : int { CU_STREAM_CAPTURE_STATUS_ACTIVE = 1 };

inline constexpr unsigned CU_EVENT_DISABLE_TIMING = 2;
inline constexpr unsigned CU_EVENT_RECORD_EXTERNAL = 1;
inline constexpr unsigned CU_MEMHOSTALLOC_PORTABLE = 1;
inline constexpr unsigned CU_MEMHOSTALLOC_DEVICEMAP = 2;
inline constexpr unsigned CU_STREAM_NON_BLOCKING = 1;
inline constexpr unsigned CU_STREAM_SET_CAPTURE_DEPENDENCIES = 1;

struct DriverApi {
  Library library;

  Function<CUresult(unsigned)> cuInit{library, "cuInit"};
  Function<CUresult(CUresult, const char**)> cuGetErrorName{library, "cuGetErrorName"};
  Function<CUresult(CUresult, const char**)> cuGetErrorString{library, "cuGetErrorString"};

  Function<CUresult(int*)> cuDeviceGetCount{library, "cuDeviceGetCount"};
  Function<CUresult(CUdevice*, int)> cuDeviceGet{library, "cuDeviceGet"};
  Function<CUresult(char*, int, CUdevice)> cuDeviceGetName{library, "cuDeviceGetName"};
  Function<CUresult(int*, CUdevice_attribute, CUdevice)> cuDeviceGetAttribute{library, "cuDeviceGetAttribute"};
  Function<CUresult(size_t*, CUdevice)> cuDeviceTotalMem{library, "cuDeviceTotalMem_v2"};
  Function<CUresult(CUcontext*, CUdevice)> cuDevicePrimaryCtxRetain{library, "cuDevicePrimaryCtxRetain"};
  Function<CUresult(CUcontext*)> cuCtxGetCurrent{library, "cuCtxGetCurrent"};
  Function<CUresult(CUcontext)> cuCtxSetCurrent{library, "cuCtxSetCurrent"};
  Function<CUresult(int*, CUdevice, CUdevice)> cuDeviceCanAccessPeer{library, "cuDeviceCanAccessPeer"};
  Function<CUresult(CUcontext, unsigned)> cuCtxEnablePeerAccess{library, "cuCtxEnablePeerAccess"};

  Function<CUresult(CUdeviceptr*, size_t)> cuMemAlloc{library, "cuMemAlloc_v2"};
  Function<CUresult(CUdeviceptr)> cuMemFree{library, "cuMemFree_v2"};
  Function<CUresult(void**, size_t, unsigned)> cuMemHostAlloc{library, "cuMemHostAlloc"};
  Function<CUresult(CUdeviceptr, CUdeviceptr, size_t, CUstream)> cuMemcpyAsync{library, "cuMemcpyAsync"};
  Function<CUresult(CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, CUstream)> cuMemcpyPeerAsync{
      library, "cuMemcpyPeerAsync"};

  Function<CUresult(CUmodule*, const void*, unsigned, CUjit_option*, void**)> cuModuleLoadDataEx{library,
                                                                                                 "cuModuleLoadDataEx"};
  Function<CUresult(CUfunction*, CUmodule, const char*)> cuModuleGetFunction{library, "cuModuleGetFunction"};
  Function<CUresult(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, void**,
                    void**)>
      cuLaunchKernel{library, "cuLaunchKernel"};

  Function<CUresult(CUstream*, unsigned)> cuStreamCreate{library, "cuStreamCreate"};
  Function<CUresult(CUstream)> cuStreamQuery{library, "cuStreamQuery"};
  Function<CUresult(CUstream)> cuStreamSynchronize{library, "cuStreamSynchronize"};
  Function<CUresult(CUstream, CUevent, unsigned)> cuStreamWaitEvent{library, "cuStreamWaitEvent"};

  Function<CUresult(CUevent*, unsigned)> cuEventCreate{library, "cuEventCreate"};
  Function<CUresult(CUevent)> cuEventDestroy{library, "cuEventDestroy_v2"};
  Function<CUresult(CUevent, CUstream)> cuEventRecord{library, "cuEventRecord"};
  Function<CUresult(CUevent, CUstream, unsigned)> cuEventRecordWithFlags{library, "cuEventRecordWithFlags"};
  Function<CUresult(CUevent)> cuEventQuery{library, "cuEventQuery"};
  Function<CUresult(CUevent)> cuEventSynchronize{library, "cuEventSynchronize"};

  Function<CUresult(CUstream, CUstreamCaptureMode)> cuStreamBeginCapture{library, "cuStreamBeginCapture_v2"};
  Function<CUresult(CUstream, CUgraph*)> cuStreamEndCapture{library, "cuStreamEndCapture"};
  Function<CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                    const CUgraphEdgeData**, size_t*)>
      cuStreamGetCaptureInfo{library, "cuStreamGetCaptureInfo_v3"};
  Function<CUresult(CUstream, CUgraphNode*, const CUgraphEdgeData*, size_t, unsigned)>
      cuStreamUpdateCaptureDependencies{library, "cuStreamUpdateCaptureDependencies_v2"};

  Function<CUresult(CUgraph)> cuGraphDestroy{library, "cuGraphDestroy"};
  Function<CUresult(CUgraphExec*, CUgraph, unsigned long long)> cuGraphInstantiateWithFlags{
      library, "cuGraphInstantiateWithFlags"};
  Function<CUresult(CUgraphExec, CUstream)> cuGraphLaunch{library, "cuGraphLaunch"};
  Function<CUresult(CUgraphExec)> cuGraphExecDestroy{library, "cuGraphExecDestroy"};
};

// All that may be asked of a driver of any age.
struct VersionApi {
  Library library;

  Function<CUresult(int*)> cuDriverGetVersion{library, "cuDriverGetVersion"};
};

// The first call loads the driver, and throws kUnavailable if it is missing or too old.
const DriverApi& driver_api();

Error failure(CUresult status, const char* call);

}  // namespace tensormill::cuda
