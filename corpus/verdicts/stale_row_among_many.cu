// A table has 35,000 pinned rows and as many on the device. One of the last is freed before a kernel reads it.
// expect: use-after-free
// flags: -g
#include "../check.h"

__global__ void add_rows(const int* first, const int* last, int* total) { *total += *first + *last; }  // <- bug

int main() {
  const int n = 35000;
  std::vector<int*> pinned(n), rows(n);
  for (int i = 0; i < n; ++i) {
    CHECK(cudaMallocHost(&pinned[i], 24));
    *pinned[i] = i;
    CHECK(cudaMalloc(&rows[i], 24));
    if (i % 50 == 0) CHECK(cudaMemcpyAsync(rows[i], pinned[i], 4, cudaMemcpyHostToDevice));
  }
  int* total = device_zeros<int>(1);
#ifndef FIXED
  CHECK(cudaFreeHost(pinned[n - 1]));
#endif
  add_rows<<<1, 1>>>(rows[50], pinned[n - 1], total);
  bool good = to_host(total, 1)[0] == 50 + n - 1;
#ifndef FIXED
  pinned.pop_back();
#endif
  for (int* row : pinned) CHECK(cudaFreeHost(row));
  for (int* row : rows) release(row);
  release(total);
  return verdict(good);
}
