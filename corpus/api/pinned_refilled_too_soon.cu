// A double-buffered upload refills a half without waiting for the copy that last read it.
// expect: stream-race
// flags: -g
#include "../check.h"

int main() {
  const int chunk = 100, chunks = 6, bytes = chunk * sizeof(int);  // both halves share a page
  auto values = sample(chunk * chunks, 1000);
  int *d_values = device_array<int>(values.size()), *staging;
  CHECK(cudaMallocHost(&staging, 2 * bytes));
  cudaStream_t stream;
  cudaEvent_t copied[2];
  CHECK(cudaStreamCreate(&stream));
  for (auto& event : copied) CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));

  for (int c = 0; c < chunks; ++c) {
    int* half = staging + c % 2 * chunk;
#ifdef FIXED
    CHECK(cudaEventSynchronize(copied[c % 2]));
#endif
    for (int i = 0; i < chunk; ++i) half[i] = values[c * chunk + i];  // <- bug
    CHECK(cudaMemcpyAsync(d_values + c * chunk, half, bytes, cudaMemcpyHostToDevice, stream));  // <- bug
    CHECK(cudaEventRecord(copied[c % 2], stream));
  }

  bool good = to_host(d_values, values.size()) == values;
  for (auto event : copied) CHECK(cudaEventDestroy(event));
  CHECK(cudaStreamDestroy(stream));
  CHECK(cudaFreeHost(staging));
  release(d_values);
  return verdict(good);
}
