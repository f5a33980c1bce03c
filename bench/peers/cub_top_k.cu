// Timings of CUB's DeviceBatchedTopK, as TSV. The output is sorted, and CUB may pick among equal items at will,
// which leaves it the choice of all its kernels.
#include "top_k.cuh"

#include <cub/device/device_batched_topk.cuh>
#include <cuda/iterator>

// The most that CUB takes.
constexpr int longest_row = 1 << 21;

template <class T>
auto row_starts(T* first, int stride) {
  return cuda::make_strided_iterator(cuda::make_counting_iterator(first), i64(stride));
}

// CUB chooses its kernels by these bounds, and trusts them.
template <int MaxLen, int MaxK, class T>
Attempt attempt_within(Problem<T> p) {
  namespace execution = cuda::execution;
  if (p.len > MaxLen) return skip("rows end at 2^21 items");
  if (p.k > MaxK) return skip("k is past the bound that this program was compiled with");
  auto const needs = execution::require(execution::determinism::not_guaranteed, execution::tie_break::unspecified,
                                        execution::output_ordering::sorted);
  auto const columns = cuda::make_constant_iterator(cuda::make_counting_iterator(i32(0)));
  return {measure_cub([&](void* temp, size_t& bytes) {
    return cub::DeviceBatchedTopK::MaxPairs(
      temp, bytes, row_starts(p.items, p.len), row_starts(p.values, p.k), columns, row_starts(p.indices, p.k),
      cuda::args::immediate{p.len, cuda::args::bounds<1, MaxLen>()},
      cuda::args::immediate{p.k, cuda::args::bounds<1, MaxK>()}, cuda::args::immediate{p.rows},
      cuda::std::execution::env{needs});
  })};
}

// Each pair of bounds is a kernel to compile, so there are only those that the cases need.
template <class T>
Attempt attempt(Problem<T> p) {
  if constexpr (std::is_same_v<T, float>) {
    if (p.len <= 256 && p.k <= 8) return attempt_within<256, 8>(p);
    if (p.len <= 1024 && p.k <= 8) return attempt_within<1024, 8>(p);
    if (p.len <= 1024 && p.k <= 128) return attempt_within<1024, 128>(p);
    if (p.k > 128) return attempt_within<longest_row, 2048>(p);
  }
  return attempt_within<longest_row, 128>(p);
}

int main() { return run_cases([](auto problem) { return attempt(problem); }); }
