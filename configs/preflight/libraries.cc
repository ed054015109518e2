// Linked and never run, so it needs no GPU.
#include <cublas_v2.h>
#include <cudnn.h>

int main() {
  cudnnHandle_t cudnn;
  cublasHandle_t cublas;
  return cudnnCreate(&cudnn) != CUDNN_STATUS_SUCCESS || cublasCreate(&cublas) != CUBLAS_STATUS_SUCCESS;
}
