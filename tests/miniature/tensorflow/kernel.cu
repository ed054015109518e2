#include "factor.h"

__global__ void scale(float* values) { values[threadIdx.x] *= FACTOR; }

extern "C" void launch(float* values) { scale<<<1, 32>>>(values); }
