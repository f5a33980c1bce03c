// A `cuda::barrier` is made for a warp and used by two, so half of them arrive in the next phase.
// expect: barrier-divergence|race
// gpu: skip
#include <cuda/barrier>
#include "../check.h"

__global__ void reverse(const int* x, int* out) {
  __shared__ int tile[64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> filled;
#ifdef FIXED
  if (threadIdx.x == 0) init(&filled, blockDim.x);
#else
  if (threadIdx.x == 0) init(&filled, warpSize);
#endif
  __syncthreads();
  tile[threadIdx.x] = x[threadIdx.x];  // <- bug
  filled.arrive_and_wait();  // <- bug
  out[threadIdx.x] = tile[63 - threadIdx.x];  // <- bug
}

int main() {
  auto values = sample(64, 1000);
  int *x = to_device(values), *out = device_array<int>(64);
  reverse<<<1, 64>>>(x, out);
  finish();
  bool good = to_host(out, 64) == std::vector<int>(values.rbegin(), values.rend());
  release(x, out);
  return verdict(good);
}
