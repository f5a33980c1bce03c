// A 32 by 24 block of a kernel that keeps 48 doubles. The twin is built with a limit on its registers.
// expect: api-error
// flags: -g
// fixed flags: -maxrregcount=80
// clean with: -G
#include "../check.h"

__global__ void relax(double* out, int rounds) {
  double cells[48], total = 0;
#pragma unroll
  for (int k = 0; k < 48; ++k) cells[k] = out[0];
#pragma unroll 1
  for (int r = 0; r < rounds; ++r) {
#pragma unroll
    for (int k = 0; k < 48; ++k) cells[k] = cells[k] * 0.5 + cells[(k + 1) % 48] * 0.5 + k * out[1];
  }
#pragma unroll
  for (int k = 0; k < 48; ++k) total += cells[k];
  out[2 + threadIdx.y * blockDim.x + threadIdx.x] = total + 1;
}

int main() {
  double* out = device_zeros<double>(2 + 32 * 24);
  relax<<<1, dim3(32, 24)>>>(out, 2);  // <- bug
  bool good = to_host(out, 3)[2] == 1;
  release(out);
  return verdict(good);
}
