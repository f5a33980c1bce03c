// An off-by-one guard leaves the last 4-byte item of the output unwritten, and the host copies it.
// expect: uninit
// severity: warning
// flags: -g
#include "../check.h"

__global__ void iota(int* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#ifdef FIXED
  if (i < n) out[i] = i;
#else
  if (i < n - 1) out[i] = i;
#endif
}

int main() {
  const int n = 1000;
  int* out = device_array<int>(n);
  iota<<<4, 256>>>(out, n);
  finish();
  bool good = to_host(out, n)[n - 1] == n - 1;  // <- bug
  release(out);
  return verdict(good);
}
