// Symbols, and managed, mapped, registered, pitched and pooled memory, all used correctly.
// expect: clean
#include <numeric>

#include "../check.h"

__constant__ int weights[4];
__device__ int total = 5;
__managed__ int calls = 10;

__global__ void weigh(const int* in, int* out) {
  out[threadIdx.x] = in[threadIdx.x] * weights[threadIdx.x % 4];
  atomicAdd(&total, 1);
  if (threadIdx.x == 0) ++calls;
}

__global__ void stamp(cudaPitchedPtr cube) {
  char* row = static_cast<char*>(cube.ptr) + (blockIdx.x * cube.ysize + threadIdx.y) * cube.pitch;
  row[threadIdx.x] += 100 * blockIdx.x + 10 * threadIdx.y + threadIdx.x;
}

cudaMemoryType type_of(const void* pointer) {
  cudaPointerAttributes attributes;
  CHECK(cudaPointerGetAttributes(&attributes, pointer));
  return attributes.type;
}

bool passes_through_every_kind() {
  const int n = 32, bytes = n * sizeof(int), factors[4] = {1, 2, 3, 4};
  std::vector<int> registered(n);
  int *managed, *pinned, *mapped, *pooled, count = 0;
  cudaStream_t stream;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaMallocManaged(&managed, bytes));
  CHECK(cudaHostAlloc(&pinned, bytes, cudaHostAllocMapped));
  CHECK(cudaHostGetDevicePointer(&mapped, pinned, 0));
  CHECK(cudaHostRegister(registered.data(), bytes, cudaHostRegisterMapped));
  std::iota(managed, managed + n, 0);
  ++calls;
#if CUDART_VERSION >= 13000
  CHECK(cudaMemPrefetchAsync(managed, bytes, {cudaMemLocationTypeDevice, 0}, 0, stream));
#else
  CHECK(cudaMemPrefetchAsync(managed, bytes, 0, stream));
#endif
  CHECK(cudaMemcpyToSymbolAsync(weights, factors, sizeof factors, 0, cudaMemcpyHostToDevice, stream));
  CHECK(cudaMallocAsync(&pooled, bytes, stream));
  weigh<<<1, n, 0, stream>>>(managed, pooled);
  weigh<<<1, n, 0, stream>>>(pooled, mapped);
  weigh<<<1, n, 0, stream>>>(mapped, registered.data());
  bool good = type_of(pooled) == cudaMemoryTypeDevice && type_of(managed) == cudaMemoryTypeManaged &&
              type_of(pinned) == cudaMemoryTypeHost && type_of(&count) == cudaMemoryTypeUnregistered;
  CHECK(cudaFreeAsync(pooled, stream));
  CHECK(cudaStreamSynchronize(stream));

  CHECK(cudaMemcpyFromSymbol(&count, total, sizeof count));
  good &= count == 5 + 3 * n && calls == 14 && pinned[7] == 7 * 16 && registered[6] == 6 * 27;
  CHECK(cudaMemcpyFromSymbol(&count, calls, sizeof count));
  CHECK(cudaHostUnregister(registered.data()));
  CHECK(cudaFreeHost(pinned));
  CHECK(cudaStreamDestroy(stream));
  release(managed);
  return good && count == 14;
}

bool copies_a_corner() {
  const cudaExtent extent = make_cudaExtent(5, 3, 2);
  cudaPitchedPtr cube;
  CHECK(cudaMalloc3D(&cube, extent));
  CHECK(cudaMemset3D(cube, 1, extent));
  stamp<<<2, dim3(5, 3)>>>(cube);
  char corner[2][2];
  cudaMemcpy3DParms copy{};
  copy.srcPtr = cube;
  copy.srcPos = make_cudaPos(3, 1, 1);
  copy.dstPtr = make_cudaPitchedPtr(corner, 2, 2, 2);
  copy.extent = make_cudaExtent(2, 2, 1);
  copy.kind = cudaMemcpyDeviceToHost;
  CHECK(cudaMemcpy3D(&copy));
  release(cube.ptr);
  return corner[0][0] == 114 && corner[1][1] == 125;
}

int main() { return verdict(passes_through_every_kind() && copies_a_corner()); }
