// Reads that race, and whose values a select, a branch or the end of a loop then throws away.
// expect: clean
#include "../check.h"

constexpr int kBlocks = 4, kThreads = 64, kSteps = 4;

// The compiler would move a load of its own to where the value is needed.
__device__ int load_now(const int* at) {
  int value;
  asm volatile("ld.s32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}

// Differences in place. The first thread's neighbour belongs to another block, and does not count.
__global__ void differences(int* x) {
  int i = blockIdx.x * kThreads + threadIdx.x, own = x[i], before = load_now(&x[max(i - 1, 0)]);
  __syncthreads();
  x[i] = threadIdx.x == 0 ? own : own - before;
}

// The loop fetches one step ahead, at last from the row that the results are being written to.
__global__ void pipelined(const int* x, int steps, int* out) {
  __shared__ int rows[kSteps + 1][kThreads];
  int t = threadIdx.x, sum = 0;
  for (int step = 0; step <= steps; ++step) rows[step][t] = x[t] + step;
  __syncthreads();
  for (int step = 0, next = rows[0][t ^ 32]; step < steps; ++step) {
    sum += next;
    next = load_now(&rows[step + 1][t ^ 32]);
  }
  rows[steps][t] = sum;
  __syncthreads();
  out[t] = rows[steps][t ^ 32];
}

int main() {
  auto values = sample(kBlocks * kThreads, 1000), want = values;
  for (int i = 0; i < kBlocks * kThreads; ++i) want[i] -= i % kThreads ? values[i - 1] : 0;
  int *x = to_device(values), *out = device_array<int>(kThreads);
  pipelined<<<1, kThreads>>>(x, kSteps, out);
  differences<<<kBlocks, kThreads>>>(x);
  finish();
  bool good = to_host(x, want.size()) == want && to_host(out, kThreads)[9] == kSteps * values[9] + 6;
  release(x, out);
  return verdict(good);
}
