// A kernel that goes through TensorFlow's own crosstool, and entry points for ctypes.
#include <dlfcn.h>

#include "third_party/gpus/cuda/cuda_config.h"
#include "third_party/gpus/cuda/include/cuda_runtime.h"
#include "third_party/gpus/cudnn/cudnn.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

__global__ void tfrefit_scale_and_add(float scale, const float* x, float* y, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] += scale * x[i];
}

EXPORTED int compiled_cuda_version() { return CUDART_VERSION; }
EXPORTED int compiled_cudnn_version() { return CUDNN_VERSION; }
EXPORTED const char* error_text(int code) { return cudaGetErrorString(static_cast<cudaError_t>(code)); }

// The loader searches the run path of the binary that asks, so this must not become a tail call.
EXPORTED int open_library(const char* name) { return dlopen(name, RTLD_NOW | RTLD_LOCAL) != nullptr; }

// As in TensorFlow, cuDNN is opened by name when it is first needed. Returns 0 if it cannot be.
EXPORTED int loaded_cudnn_version() {
  void* cudnn = dlopen("libcudnn.so." TF_CUDNN_VERSION, RTLD_NOW | RTLD_LOCAL);
  void* version = cudnn ? dlsym(cudnn, "cudnnGetVersion") : nullptr;
  return version ? static_cast<int>(reinterpret_cast<decltype(&cudnnGetVersion)>(version)()) : 0;
}

// y += scale * x on one GPU. Returns a cudaError_t.
EXPORTED int scale_and_add(int device, float scale, const float* x, float* y, int count) {
  const size_t bytes = count * sizeof(float);
  float* memory = nullptr;
  cudaError_t status = cudaSetDevice(device);
  if (status == cudaSuccess) status = cudaMalloc(&memory, 2 * bytes);
  if (status == cudaSuccess) status = cudaMemcpy(memory, x, bytes, cudaMemcpyHostToDevice);
  if (status == cudaSuccess) status = cudaMemcpy(memory + count, y, bytes, cudaMemcpyHostToDevice);
  if (status == cudaSuccess) {
    tfrefit_scale_and_add<<<(count + 255) / 256, 256>>>(scale, memory, memory + count, count);
    status = cudaGetLastError();
  }
  if (status == cudaSuccess) status = cudaMemcpy(y, memory + count, bytes, cudaMemcpyDeviceToHost);
  if (memory != nullptr) cudaFree(memory);
  return status;
}
