// A kernel that needs about 100 registers is launched with 1,024 threads, and nothing reads the refusal.
// expect: api-error
// flags: -g
// clean with: -G
#include "../check.h"

constexpr int kState = 96, kThreads = 1024;

__host__ __device__ inline unsigned churn(unsigned seed, int rounds) {
  unsigned state[kState], total = 0;
#pragma unroll
  for (int k = 0; k < kState; ++k) state[k] = seed + k;
#pragma unroll 1
  for (int r = 0; r < rounds; ++r) {
#pragma unroll
    for (int k = 0; k < kState; ++k) state[k] = state[k] * 33 ^ state[(k + 1) % kState];
  }
#pragma unroll
  for (int k = 0; k < kState; ++k) total += state[k];
  return total;
}

#ifdef FIXED
__launch_bounds__(kThreads)
#endif
__global__ void churn_all(unsigned* out, int rounds) { out[threadIdx.x] = churn(threadIdx.x, rounds); }

int main() {
  unsigned* d_out = device_zeros<unsigned>(kThreads);
  churn_all<<<1, kThreads>>>(d_out, 3);  // <- bug
  auto out = to_host(d_out, kThreads);
  bool good = true;
  for (int i = 0; i < kThreads; ++i) good &= out[i] == churn(i, 3);
  release(d_out);
  return verdict(good);
}
