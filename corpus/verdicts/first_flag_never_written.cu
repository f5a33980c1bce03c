// A stencil marks where values change, and has no neighbour for the first of its one-byte flags.
// expect: uninit
// severity: warning
// flags: -g
#include "../check.h"

struct Run { double sum; int length; };

__global__ void mark(const int* values, char* heads, Run* whole) {
  int i = threadIdx.x;
  if (i > 0) heads[i] = values[i] != values[i - 1];
#ifdef FIXED
  if (i == 0) heads[0] = 1;
#endif
  if (i < 3) whole[i].sum = i, whole[i].length = blockDim.x;
}

int main() {
  int* values = to_device(sample(48, 3));
  char* heads = device_array<char>(48);
  Run* runs = device_array<Run>(3);
  mark<<<1, 48>>>(values, heads, runs);
  bool good = to_host(runs, 3)[2].length == 48 && to_host(runs, 1)[0].length == 48;
  good &= to_host(heads, 48)[0] == 1;  // <- bug
  release(values, heads, runs);
  return verdict(good);
}
