// One thread fills an array on its own stack, and hands the others a pointer to it.
// expect: out-of-bounds
#include "../check.h"

__global__ void weigh(const int* x, int* out) {
  __shared__ int* weights;
#ifdef FIXED
  __shared__
#endif
  int table[8];
  if (threadIdx.x == 0) {
    for (int i = 0; i < 8; ++i) table[i] = x[i] * 2;
    weights = table;
  }
  __syncthreads();
  out[threadIdx.x] = weights[threadIdx.x % 8];  // <- bug
  __syncthreads();
}

int main() {
  auto values = sample(8, 1000);
  int *x = to_device(values), *out = device_array<int>(64);
  weigh<<<1, 64>>>(x, out);
  finish();
  bool good = to_host(out, 64)[13] == values[5] * 2;
  release(x, out);
  return verdict(good);
}
