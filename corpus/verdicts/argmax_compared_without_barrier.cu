// Threads compare their own items with a maximum that others are still raising, and claim the index.
// expect: race
#include <algorithm>
#include "../check.h"

__global__ void argmax(const int* x, int* largest, int* where) {
  int mine = x[threadIdx.x];
  atomicMax(largest, mine);  // <- bug
#ifdef FIXED
  __syncthreads();
#endif
  if (mine == *largest) atomicMin(where, threadIdx.x);  // <- bug
}

int main() {
  auto values = sample(256, 1000000);
  int *x = to_device(values), *largest = device_zeros<int>(1), *where = to_device(std::vector<int>{256});
  argmax<<<1, 256>>>(x, largest, where);
  finish();
  bool good = to_host(where, 1)[0] == std::max_element(values.begin(), values.end()) - values.begin();
  release(x, largest, where);
  return verdict(good);
}
