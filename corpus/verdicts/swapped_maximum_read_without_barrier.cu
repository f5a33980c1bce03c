// A float maximum is kept by a compare-and-swap loop, whose first read is fine, and then divided by too soon.
// expect: race
#include <algorithm>
#include "../check.h"

__device__ void raise(float* maximum, float value) {
  int* word = reinterpret_cast<int*>(maximum);
  for (int seen = *word, expected; value > __int_as_float(seen);) {
    expected = seen;
    seen = atomicCAS(word, expected, __float_as_int(value));  // <- bug
    if (seen == expected) break;
  }
}

__global__ void scale(const float* x, float* out) {
  __shared__ float largest;
  if (threadIdx.x == 0) largest = 0;
  __syncthreads();
  raise(&largest, x[threadIdx.x]);
#ifdef FIXED
  __syncthreads();
#endif
  out[threadIdx.x] = x[threadIdx.x] / largest;  // <- bug
}

int main() {
  const int n = 256;
  auto values = sample<float>(n, 100000), want = values;
  for (float& w : want) w /= *std::max_element(values.begin(), values.end());
  float *x = to_device(values), *out = device_array<float>(n);
  scale<<<1, n>>>(x, out);
  finish();
  bool good = to_host(out, n) == want;
  release(x, out);
  return verdict(good);
}
