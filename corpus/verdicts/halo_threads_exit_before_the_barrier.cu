// The threads that load a stencil's halo return before the barrier, which then does not order their writes.
// expect: race
#include "../check.h"

__global__ void smooth(const int* x, int* out) {
  __shared__ int tile[96];
  int t = threadIdx.x;
  tile[t] = x[t];  // <- bug
#ifdef FIXED
  __syncthreads();
  if (t >= 64) return;
#else
  if (t >= 64) return;
  __syncthreads();
#endif
  out[t] = tile[t] + tile[t + 32];  // <- bug
}

int main() {
  auto values = sample(96, 1000);
  int *x = to_device(values), *out = device_array<int>(64);
  smooth<<<1, 96>>>(x, out);
  finish();
  bool good = to_host(out, 64)[63] == values[63] + values[95];
  release(x, out);
  return verdict(good);
}
