// The host reads a sum in managed memory while the kernel that makes it may still be running.
// expect: stream-race
// flags: -g
#include "../check.h"

struct Job {
  int values[64];
  int sum;
};

__global__ void add_up(Job* job) { atomicAdd(&job->sum, job->values[threadIdx.x]); }  // <- bug

int main() {
  Job* job;
  CHECK(cudaMallocManaged(&job, sizeof(Job)));
  for (int i = 0; i < 64; ++i) job->values[i] = i;
  job->sum = 0;
  add_up<<<1, 64>>>(job);
  int want = 0;
  for (int value : job->values) want += value;  // both sides only read these
#ifdef FIXED
  finish();
#endif
  bool good = job->sum == want;  // <- bug
  release(job);
  return verdict(good);
}
