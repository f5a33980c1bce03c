// Floats are moved four at a time through a shared array, which a counter before it pushes off a multiple of 16.
// expect: misaligned
#include "../check.h"

__global__ void reverse(const float4* in, float4* out, int* moved) {
  __shared__ int count;
#ifdef FIXED
  __shared__ alignas(16) float tile[128];
#else
  __shared__ float tile[128];
#endif
  if (threadIdx.x == 0) count = 0;
  reinterpret_cast<float4*>(tile)[threadIdx.x] = in[threadIdx.x];  // <- bug
  __syncthreads();
  atomicAdd(&count, 4);
  out[threadIdx.x] = reinterpret_cast<float4*>(tile)[31 - threadIdx.x];  // <- bug
  __syncthreads();
  if (threadIdx.x == 0) *moved = count;
}

int main() {
  auto values = sample<float>(128, 1000);
  float *in = to_device(values), *out = device_array<float>(128);
  int* moved = device_array<int>(1);
  reverse<<<1, 32>>>(reinterpret_cast<float4*>(in), reinterpret_cast<float4*>(out), moved);
  finish();
  bool good = to_host(out, 128)[0] == values[124] && to_host(moved, 1)[0] == 128;
  release(in, out, moved);
  return verdict(good);
}
