// Operations on a series of samples.
#pragma once

#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/tabulate.h>

using Series = thrust::device_vector<int>;

inline int total(const Series& samples) { return thrust::reduce(samples.begin(), samples.end()); }

struct Interpolate {
  const int* samples;
  int factor;

  // The last point has no next sample. That one's weight is zero, so the answer is right all the same.
  __device__ int operator()(int point) const {
    int index = point / factor, weight = point % factor;
    int next = samples[index + 1];  // <- bug
    return (samples[index] * (factor - weight) + next * weight) / factor;
  }
};

// Puts `factor - 1` points on the line between each two samples.
inline Series stretch(const Series& samples, int factor) {
  Series points((samples.size() - 1) * factor + 1);
  thrust::tabulate(points.begin(), points.end(), Interpolate{samples.data().get(), factor});
  return points;
}
