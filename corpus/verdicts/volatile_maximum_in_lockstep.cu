// The last warp of a maximum relies on `volatile` and lockstep. Its values are compared before they are kept.
// expect: race
#include <algorithm>
#include "../check.h"

__global__ void largest(const int* x, int* out) {
  __shared__ volatile int tile[64];
  int t = threadIdx.x, best = x[t];
  tile[t] = best;
  __syncthreads();
  if (t >= 32) return;
  for (int d = 32; d > 0; d /= 2) {
    int other = tile[t + d];  // <- bug
#ifdef FIXED
    __syncwarp();
#endif
    if (other > best) tile[t] = best = other;  // <- bug
#ifdef FIXED
    __syncwarp();
#endif
  }
  if (t == 0) *out = best;
}

int main() {
  auto values = sample(64, 100000);
  int *x = to_device(values), *out = device_array<int>(1);
  largest<<<1, 64>>>(x, out);
  finish();
  bool good = to_host(out, 1)[0] == *std::max_element(values.begin(), values.end());
  release(x, out);
  return verdict(good);
}
