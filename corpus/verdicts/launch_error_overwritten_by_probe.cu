// A launch asks for too much shared memory. The program then probes for a second GPU, and clears that failure.
// expect: api-error
// flags: -g
#include "../check.h"

__global__ void fill(int* out) { out[threadIdx.x] = 1; }

int main() {
  int* out = device_zeros<int>(32);
#ifdef FIXED
  fill<<<1, 32, 16 << 10>>>(out);
#else
  fill<<<1, 32, 64 << 10>>>(out);  // <- bug
#endif
  cudaDeviceProp properties;
  if (cudaGetDeviceProperties(&properties, 99) != cudaSuccess) std::puts(cudaGetErrorName(cudaGetLastError()));
  bool good = to_host(out, 32)[0] == 1;
  release(out);
  return verdict(good);
}
