// The host fills all but the last item of a managed input, and a kernel branches on every one.
// expect: uninit
// flags: -g
#include "../check.h"

struct Sample { double weight; char label; };

__global__ void sum_positive(const Sample* samples, double* total) {
  Sample own = samples[threadIdx.x];  // <- bug
  if (own.weight > 0) atomicAdd(total, own.weight * own.label);  // <- bug
}

int main() {
  const int n = 300;
  Sample* samples;
  CHECK(cudaMallocManaged(&samples, n * sizeof *samples));
#ifdef FIXED
  for (int i = 0; i < n; ++i) samples[i].weight = 1, samples[i].label = 2;
#else
  for (int i = 0; i < n - 1; ++i) samples[i].weight = 1, samples[i].label = 2;
#endif
  double* total = device_zeros<double>(1);
  sum_positive<<<1, n>>>(samples, total);
  bool good = to_host(total, 1)[0] == 2 * n;
  release(samples, total);
  return verdict(good);
}
