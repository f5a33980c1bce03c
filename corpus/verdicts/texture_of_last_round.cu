// Rounds of a rotation read through a texture what the round before wrote. A barrier does not refresh that cache.
// expect: race
#include "../check.h"

constexpr int kItems = 64;

__global__ void rotate(cudaTextureObject_t texture, int* items, int rounds) {
  for (int round = 0, next = (threadIdx.x + 1) % kItems; round < rounds; ++round) {
#ifdef FIXED
    int value = items[next];
#else
    int value = tex1Dfetch<int>(texture, next);  // <- bug
#endif
    __syncthreads();
    items[threadIdx.x] = value;  // <- bug
    __syncthreads();
  }
}

int main() {
  auto values = sample(kItems, 1000);
  int* items = to_device(values);
  cudaResourceDesc resource{cudaResourceTypeLinear};
  resource.res.linear = {items, cudaCreateChannelDesc<int>(), kItems * sizeof(int)};
  cudaTextureDesc sampling{};
  cudaTextureObject_t texture;
  CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  rotate<<<1, kItems>>>(texture, items, 3);
  finish();
  bool good = to_host(items, kItems)[0] == values[3];
  CHECK(cudaDestroyTextureObject(texture));
  release(items);
  return verdict(good);
}
