// A pitched upload takes the device's pitch for the host's rows too, and reads past a block from `malloc`.
// expect: out-of-bounds
// flags: -g
#include "../check.h"

int main() {
  const int width = 100 * sizeof(float), height = 8;
  void *host = std::calloc(width, height), *device;
  size_t pitch;
  CHECK(cudaMallocPitch(&device, &pitch, width, height));
#ifdef FIXED
  const size_t host_pitch = width;
#else
  const size_t host_pitch = pitch;
#endif
  CHECK(cudaMemcpy2D(device, pitch, host, host_pitch, width, height, cudaMemcpyHostToDevice));  // <- bug
  std::free(host);
  release(device);
  return verdict(true);
}
