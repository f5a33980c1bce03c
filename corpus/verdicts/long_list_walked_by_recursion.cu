// Two functions with no arrays call each other along a list, and their return addresses alone outgrow the stack.
// expect: trap
#include "../check.h"

constexpr int kLength = 600;

__device__ __noinline__ unsigned odd(const int* next, int at);
__device__ __noinline__ unsigned even(const int* next, int at) {
  return at < 0 ? 0 : odd(next, next[at]) % 1009 + at;  // <- bug
}
__device__ __noinline__ unsigned odd(const int* next, int at) {
  return at < 0 ? 0 : even(next, next[at]) % 1013 + at;  // <- bug
}

__global__ void walk(const int* next, unsigned* out) { *out = even(next, 0); }

int main() {
#ifdef FIXED
  CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 64 << 10));
#endif
  std::vector<int> next(kLength, -1);
  for (int at = 0; at + 1 < kLength; ++at) next[at] = at + 1;
  unsigned want = 0, *out = device_array<unsigned>(1);
  for (int at = kLength - 1; at >= 0; --at) want = want % (at % 2 ? 1013 : 1009) + at;
  int* d_next = to_device(next);
  walk<<<1, 1>>>(d_next, out);
  finish();
  bool good = to_host(out, 1)[0] == want;
  release(d_next, out);
  return verdict(good);
}
