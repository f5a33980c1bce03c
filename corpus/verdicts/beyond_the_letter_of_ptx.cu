// What works on a card though PTX does not promise it: vectors in the first shared array, a large frame with
// no recursion, and a read-only load of what its own thread then overwrites.
// expect: clean
#include "../check.h"

__device__ __noinline__ float through_large_frame(float value, int at) {
  float spread[2048];
  for (int i = 0; i < 2048; i += 64) spread[i] = value + i;
  return spread[at];
}

__global__ void reverse(float* x, int at) {
  __shared__ float tile[128];
  reinterpret_cast<float4*>(tile)[threadIdx.x] = __ldg(reinterpret_cast<const float4*>(x) + threadIdx.x);
  __syncthreads();
  for (int i = 4 * threadIdx.x; i < 4 * threadIdx.x + 4; ++i) x[i] = through_large_frame(tile[127 - i], at);
}

int main() {
  auto values = sample<float>(128, 1000);
  float* x = to_device(values);
  reverse<<<1, 32>>>(x, 0);
  finish();
  bool good = to_host(x, 128) == std::vector<float>(values.rbegin(), values.rend());
  release(x);
  return verdict(good);
}
