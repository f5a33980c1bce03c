// Built as a shared library.

static __device__ int counter;

static __global__ void increment() { ++counter; }

extern "C" int count() {
  int value = -1;
  increment<<<1, 1>>>();
  cudaMemcpyFromSymbol(&value, counter, sizeof value);
  return value;
}
