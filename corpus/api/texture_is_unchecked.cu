// Arrays and textures are not supported, and a program that needs them must not pass for checked.
// expect: unchecked
#include "../check.h"

int main() {
  cudaArray_t array;
  cudaChannelFormatDesc format{32, 0, 0, 0, cudaChannelFormatKindFloat};
  CHECK(cudaMallocArray(&array, &format, 16, 16));
  CHECK(cudaFreeArray(array));
  return verdict(true);
}
