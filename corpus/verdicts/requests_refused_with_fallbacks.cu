// Asks for a second device, too much shared memory and a pinned range twice, and tests only the returned codes.
// Its occupancy query gives a block that the kernel's registers allow.
// expect: clean
#include "../check.h"

__global__ void mix(unsigned* out, int rounds) {
  unsigned state[100], total = 0;
#pragma unroll
  for (int k = 0; k < 100; ++k) state[k] = k;
#pragma unroll 1
  for (int r = 0; r < rounds; ++r) {
#pragma unroll
    for (int k = 0; k < 100; ++k) state[k] += state[(k + 1) % 100] >> 9;
  }
#pragma unroll
  for (int k = 0; k < 100; ++k) total += state[k];
  *out = total;
}

int main() {
  if (cudaSetDevice(99) != cudaSuccess) CHECK(cudaSetDevice(0));
  int shared = 1 << 20, grid, block;
  while (cudaFuncSetAttribute(mix, cudaFuncAttributeMaxDynamicSharedMemorySize, shared) != cudaSuccess) shared /= 2;
  std::vector<char> buffer(1 << 16);
  CHECK(cudaHostRegister(buffer.data(), buffer.size(), 0));
  bool good = cudaHostRegister(buffer.data(), buffer.size(), 0) == cudaErrorHostMemoryAlreadyRegistered;
  CHECK(cudaHostUnregister(buffer.data()));

  unsigned* out = device_zeros<unsigned>(1);
  CHECK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, mix));
  mix<<<1, block>>>(out, 2);
  good &= to_host(out, 1)[0] == 4950;
  release(out);
  return verdict(good);
}
