// A volatile flag is polled, as it may be, but nothing orders the volatile message before it.
// expect: race
#include "../check.h"

__global__ void relay(volatile int* message, volatile int* ready, int* out) {
  if (blockIdx.x == 1) {
    *message = 42;  // <- bug
#ifdef FIXED
    __threadfence();
#endif
    *ready = 1;
  } else {
    while (*ready == 0) {}
    __threadfence();
    *out = *message + *ready;  // <- bug
  }
}

int main() {
  int *message = device_zeros<int>(1), *ready = device_zeros<int>(1), *out = device_array<int>(1);
  relay<<<2, 1>>>(message, ready, out);
  finish();
  bool good = to_host(out, 1)[0] == 43;
  release(message, ready, out);
  return verdict(good);
}
