// A download into pinned memory gives its size in items, so the host goes on to sum what it never got.
// expect: uninit
// flags: -g
#include "../check.h"

int main() {
  const int n = 8192;
  int *device = to_device(std::vector<int>(n, 1)), *pinned;
  CHECK(cudaMallocHost(&pinned, n * sizeof(int)));
#ifdef FIXED
  CHECK(cudaMemcpy(pinned, device, n * sizeof(int), cudaMemcpyDeviceToHost));
#else
  CHECK(cudaMemcpy(pinned, device, n, cudaMemcpyDeviceToHost));
#endif
  long sum = 0;
  for (int i = 0; i < n; ++i) sum += pinned[i];  // <- bug
  CHECK(cudaFreeHost(pinned));
  release(device);
  return verdict(sum == n);
}
