// What `volatile` is good for: the guide's last-block sum, a barrier, a lock, a polled prefix and an early exit.
// expect: clean
#include <numeric>
#include "../check.h"

constexpr int kBlocks = 12, kThreads = 64;

__device__ unsigned tickets, arrived, lock;
__device__ volatile unsigned generation, found;

// As in CUDA's programming guide, the reader has no fence.
__global__ void last_block_sums(const int* x, volatile int* partial, int* out) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = x[blockIdx.x];
    __threadfence();
    is_last = atomicInc(&tickets, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && threadIdx.x < gridDim.x) atomicAdd(out, partial[threadIdx.x]);
}

__device__ void grid_barrier() {
  __syncthreads();
  if (threadIdx.x == 0) {
    unsigned now = generation;
    __threadfence();
    if (atomicInc(&arrived, gridDim.x - 1) == gridDim.x - 1) {
      __threadfence();
      generation = now + 1;
    }
    while (generation == now) {}
    __threadfence();
  }
  __syncthreads();
}

__global__ void add_under_lock(const int* x, volatile int* total, int* out) {
  for (int round = 0; round < 2; ++round) {
    if (threadIdx.x == 0) {
      while (atomicCAS(&lock, 0, 1) != 0) {}
      *total = *total + x[blockIdx.x];
      __threadfence();
      atomicExch(&lock, 0);
    }
    grid_barrier();
  }
  if (blockIdx.x == 0 && threadIdx.x == 0) *out = *total / 2;
}

// One word is both the flag and the value.
__global__ void chained_prefix(const int* x, volatile int* prefix, int* out) {
  int b = blockIdx.x, before = 1;
  if (b > 0) while ((before = prefix[b - 1]) == 0) {}
  prefix[b] = before + x[b];
  if (b == gridDim.x - 1) *out = before + x[b] - 1;
}

__global__ void search(const int* x, int wanted, int* out) {
  for (int i = 0; i < kBlocks && !found; ++i) {
    if (threadIdx.x == i && blockIdx.x == 3 && x[i] == wanted) *out = wanted, found = 1;
  }
}

int main() {
  auto values = sample(kBlocks, 100000);
  int sum = std::accumulate(values.begin(), values.end(), 0);
  int *x = to_device(values), *scratch = device_zeros<int>(3 * kBlocks), *out = device_zeros<int>(4);
  last_block_sums<<<kBlocks, kThreads>>>(x, scratch, out);
  add_under_lock<<<kBlocks, kThreads>>>(x, scratch + kBlocks, out + 1);
  chained_prefix<<<kBlocks, 1>>>(x, scratch + 2 * kBlocks, out + 2);
  search<<<kBlocks, kThreads>>>(x, values[5], out + 3);
  finish();
  bool good = to_host(out, 4) == std::vector<int>{sum, sum, sum, values[5]};
  release(x, scratch, out);
  return verdict(good);
}
