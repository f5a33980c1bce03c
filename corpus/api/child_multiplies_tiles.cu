// A kernel fills a tile and launches another, which squares it on the tensor cores.
// expect: clean
// flags: -rdc=true -lcudadevrt
#include <mma.h>

#include "../check.h"

using namespace nvcuda::wmma;

__device__ __align__(32) half tile[16 * 16];

__host__ __device__ float item(int row, int column) { return (3 * row + column) % 7; }

__global__ void square(float* out) {
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0.0f);
  load_matrix_sync(left, tile, 16);
  load_matrix_sync(right, tile, 16);
  mma_sync(sums, left, right, sums);
  store_matrix_sync(out, sums, 16, mem_row_major);
}

__global__ void fill(float* out) {
  tile[threadIdx.x] = item(threadIdx.x / 16, threadIdx.x % 16);
  __syncthreads();
  if (threadIdx.x == 0) square<<<1, 32>>>(out);
}

int main() {
  float *out, found[16 * 16];
  CHECK(cudaMalloc(&out, sizeof found));
  fill<<<1, 16 * 16>>>(out);
  CHECK(cudaMemcpy(found, out, sizeof found, cudaMemcpyDeviceToHost));
  CHECK(cudaFree(out));
  bool right = true;
  for (int at = 0; at < 16 * 16; ++at) {
    float sum = 0;
    for (int k = 0; k < 16; ++k) sum += item(at / 16, k) * item(k, at % 16);
    right &= found[at] == sum;
  }
  return verdict(right);
}
