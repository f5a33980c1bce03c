// A kernel fills part of a managed buffer with text, and leaves the padding of its structs. The host reads both.
// expect: clean
#include <cstring>
#include <string>

#include "../check.h"

struct Sample { double weight; char label; };
struct alignas(16) Point { float x, y, z; };

__global__ void describe(Sample* samples, Point* points, char* text) {
  int i = threadIdx.x;
  samples[i].weight = i, samples[i].label = i;
  points[i].x = points[i].y = points[i].z = i;
  text[i] = i + 1 < blockDim.x ? 'x' : 0;
}

int main() {
  const int n = 301;
  Sample* samples;
  Point* points;
  char* text;
  CHECK(cudaMallocManaged(&samples, n * sizeof *samples));
  CHECK(cudaMallocManaged(&points, n * sizeof *points));
  CHECK(cudaMallocManaged(&text, 4096));
  describe<<<1, n>>>(samples, points, text);
  finish();
  std::vector<Sample> copies(samples, samples + n);
  Point last = points[n - 1];
  bool good = copies[167].label == char(167) && last.z == n - 1 && std::string(text).size() == n - 1;
  good &= to_host(samples, n)[1].weight == 1 && to_host(points, 1)[0].x == 0;
  release(samples, points, text);
  return verdict(good);
}
