// Every thread loads a word that is then overwritten with no barrier. All but one throw the value away.
// expect: race
#include "../check.h"

__global__ void swap_in(const int* x, int reader, int* out) {
  __shared__ int current;
  if (threadIdx.x == 0) current = x[0];
  __syncthreads();
  int seen;
  asm volatile("ld.s32 %0, [%1];" : "=r"(seen) : "l"(&current) : "memory");  // <- bug
  out[threadIdx.x] = threadIdx.x == reader ? seen : 0;
#ifdef FIXED
  __syncthreads();
#endif
  if (threadIdx.x == 255) {
    for (int i = 0; i < 8; ++i) __nanosleep(100);
    current = x[1];  // <- bug
  }
}

int main() {
  int *x = to_device(std::vector<int>{5, 6}), *out = device_array<int>(256);
  swap_in<<<1, 256>>>(x, 77, out);
  finish();
  bool good = to_host(out, 256)[77] == 5;
  release(x, out);
  return verdict(good);
}
