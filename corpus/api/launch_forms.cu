// Every form of launch, from several threads with their own default streams, sized by the card's limits.
// expect: clean
// flags: --default-stream per-thread
#include <thread>

#include <cuda.h>

#include "../check.h"

struct Step {
  char tag;
  long long amount;
};

__global__ void advance(int* counter, Step step) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *counter += step.amount;
}

bool attribute_is(cudaDeviceAttr attribute, size_t expected) {
  int value;
  CHECK(cudaDeviceGetAttribute(&value, attribute, 0));
  return size_t(value) == expected;
}

void launch_in_every_form(int* counter, int grid, int block) {
  Step step{'s', 1};
  void* arguments[] = {&counter, &step};
  advance<<<2, block>>>(counter, step);
  CHECK(cudaLaunchKernel(advance, 2, block, arguments));
  CHECK(cudaLaunchCooperativeKernel(advance, grid, 32, arguments));

  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  cudaLaunchConfig_t config{2, unsigned(block), 0, nullptr, &early, 1};
  CHECK(cudaLaunchKernelEx(&config, advance, counter, step));

  cudaKernel_t kernel;
  CHECK(cudaGetKernel(&kernel, advance));
  CHECK(cudaLaunchKernel(static_cast<const void*>(kernel), 2, block, arguments, 0, nullptr));

  cudaFunction_t function;
  decltype(&cuLaunchKernel) launch;
  CHECK(cudaGetFuncBySymbol(&function, reinterpret_cast<const void*>(advance)));
  CHECK(cudaGetDriverEntryPointByVersion("cuLaunchKernel", reinterpret_cast<void**>(&launch), 12000, 0));
  CHECK(cudaError_t(launch(function, 2, 1, 1, block, 1, 1, 0, nullptr, arguments, nullptr)));
  CHECK(cudaGetLastError());
  CHECK(cudaStreamSynchronize(nullptr));
}

int main() {
  cudaDeviceProp card;
  cudaFuncAttributes kernel;
  int version, grid, block;
  CHECK(cudaGetDeviceProperties(&card, 0));
  CHECK(cudaFuncGetAttributes(&kernel, advance));
  CHECK(cudaRuntimeGetVersion(&version));
  CHECK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, advance));
  bool good = version / 1000 == CUDART_VERSION / 1000 && kernel.ptxVersion == 90 &&
              grid * block == card.multiProcessorCount * card.maxThreadsPerMultiProcessor &&
              attribute_is(cudaDevAttrMaxSharedMemoryPerBlockOptin, card.sharedMemPerBlockOptin) &&
              attribute_is(cudaDevAttrMemoryPoolsSupported, card.memoryPoolsSupported);

  int* d_counters = device_zeros<int>(3);
  finish();
  std::vector<std::thread> threads;
  for (int i = 0; i < 3; ++i) threads.emplace_back(launch_in_every_form, d_counters + i, grid, block);
  for (auto& thread : threads) thread.join();
  good &= to_host(d_counters, 3) == std::vector<int>(3, 6);
  release(d_counters);
  return verdict(good);
}
