// A copy names the wrong direction, and the program never looks at its result.
// expect: api-error
// flags: -g
#include "../check.h"

int main() {
  auto values = sample(64, 100);
  std::vector<int> back(64);
  int* d_values = to_device(values);
#ifdef FIXED
  cudaMemcpy(back.data(), d_values, 64 * sizeof(int), cudaMemcpyDeviceToHost);
#else
  cudaMemcpy(back.data(), d_values, 64 * sizeof(int), cudaMemcpyHostToDevice);  // <- bug
#endif
  release(d_values);
  return verdict(back == values);
}
