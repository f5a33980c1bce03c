// Mipmaps are not supported, and a program that needs them must not pass for checked.
// expect: unchecked
#include "../check.h"

int main() {
  cudaMipmappedArray_t array;
  cudaChannelFormatDesc format{32, 0, 0, 0, cudaChannelFormatKindFloat};
  CHECK(cudaMallocMipmappedArray(&array, &format, make_cudaExtent(16, 16, 0), 2));
  CHECK(cudaFreeMipmappedArray(array));
  return verdict(true);
}
