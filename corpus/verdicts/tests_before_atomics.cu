// Plain reads that only decide whether or how a thread then updates the same address atomically.
// expect: clean
#include <algorithm>
#include "../check.h"

constexpr int kItems = 1 << 15, kNodes = 64;

__device__ double add(double* total, double value) {
  auto* word = reinterpret_cast<unsigned long long*>(total);
  unsigned long long old = *word, assumed;
  do {
    assumed = old;
    old = atomicCAS(word, assumed, __double_as_longlong(value + __longlong_as_double(assumed)));
  } while (assumed != old);
  return __longlong_as_double(old);
}

__global__ void survey(const int* x, int* range, int* nearest, unsigned* seen, int* firsts, double* total) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, value = x[i], node = value % kNodes;
  if (value < range[0] || value > range[1]) {
    atomicMin(&range[0], value);
    atomicMax(&range[1], value);
  }
  bool is_nearer = value < nearest[node] && i % 3 != 1;
  if (is_nearer) atomicMin(&nearest[node], value);
  unsigned bit = 1u << node % 32;
  if (!(seen[node / 32] & bit) && !(atomicOr(&seen[node / 32], bit) & bit)) atomicAdd(firsts, 1);
  if (i % 1024 == 0) add(total, value);
}

int main() {
  auto values = sample(kItems, 1000000);
  std::vector<int> want(kNodes, 1 << 30);
  double sum = 0;
  int *x = to_device(values), *range = to_device(std::vector<int>{1 << 30, 0}), *nearest = to_device(want);
  for (int i = 0; i < kItems; ++i) {
    if (i % 3 != 1) want[values[i] % kNodes] = std::min(want[values[i] % kNodes], values[i]);
    if (i % 1024 == 0) sum += values[i];
  }
  unsigned* seen = device_zeros<unsigned>(2);
  int* firsts = device_zeros<int>(1);
  double* total = device_zeros<double>(1);
  survey<<<kItems / 128, 128>>>(x, range, nearest, seen, firsts, total);
  finish();
  auto [least, most] = std::minmax_element(values.begin(), values.end());
  bool good = to_host(range, 2) == std::vector<int>{*least, *most} && to_host(nearest, kNodes) == want &&
              to_host(firsts, 1)[0] == kNodes && to_host(total, 1)[0] == sum;
  release(x, range, nearest, seen, firsts, total);
  return verdict(good);
}
