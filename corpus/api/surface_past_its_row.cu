// Threads past the end of a row write to a surface, which a filtered texture then reads.
// expect: out-of-bounds
#include "../check.h"

constexpr int width = 20;

__global__ void ramp(cudaSurfaceObject_t surface) {
  int x = threadIdx.x;
#ifdef FIXED
  if (x >= width) return;
#endif
  surf2Dwrite(float(x), surface, x * sizeof(float), blockIdx.x);  // <- bug
}

__global__ void sample(cudaTextureObject_t texture, float* out) { *out = tex2D<float>(texture, 3.75f, 1.0f); }

int main() {
  cudaResourceDesc resource{cudaResourceTypeArray};
  cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  CHECK(cudaMallocArray(&resource.res.array.array, &format, width, 2, cudaArraySurfaceLoadStore));
  cudaTextureDesc sampling{};
  sampling.filterMode = cudaFilterModeLinear;
  cudaSurfaceObject_t surface;
  cudaTextureObject_t texture;
  CHECK(cudaCreateSurfaceObject(&surface, &resource));
  CHECK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
  float *out, found;
  CHECK(cudaMalloc(&out, sizeof found));

  ramp<<<2, 32>>>(surface);
  sample<<<1, 1>>>(texture, out);
  CHECK(cudaMemcpy(&found, out, sizeof found, cudaMemcpyDeviceToHost));

  CHECK(cudaDestroyTextureObject(texture));
  CHECK(cudaDestroySurfaceObject(surface));
  CHECK(cudaFreeArray(resource.res.array.array));
  CHECK(cudaFree(out));
  return verdict(found == 3.25f);
}
