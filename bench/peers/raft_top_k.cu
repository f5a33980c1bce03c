// Timings of RAFT's select_k with sorted output, as TSV.
//
// `raft::matrix::select_k` compiles all of RAFT's algorithms, half of which it never picks. To save minutes of
// that, this program asks RAFT for its choice and calls the chosen one as `select_k` does.
#include "top_k.cuh"

#include <raft/core/resource/cuda_stream.hpp>
#include <raft/core/resources.hpp>
#include <raft/matrix/select_k.cuh>

namespace matrix   = raft::matrix::detail;
namespace warpsort = matrix::select::warpsort;
using Algorithm    = raft::matrix::SelectAlgo;
using Dense        = matrix::select::dense_layout<i32>;

constexpr bool select_min = false;

// Its output is sorted already.
template <template <int, bool, class, class> class Queue, class T>
Attempt by_warp_queue(const raft::resources& resources, Problem<T> p) {
  return {measure([&] {
    warpsort::select_k_impl<T, i32, Queue, Dense>(resources, p.items, nullptr, p.rows, p.len, p.k, p.values,
                                                  p.indices, select_min);
  })};
}

Attempt by_radix(const raft::resources& resources, Problem<float> p, bool fuse_last_filter) {
  std::vector<i32> starts;
  for (int row = 0; row <= p.rows; ++row) starts.push_back(row * p.k);
  Buffer<i32> const offsets(starts);
  return {measure([&] {
    matrix::select::radix::select_k<float, i32, 11, 512, Dense>(
      resources, p.items, nullptr, p.rows, p.len, p.k, p.values, p.indices, select_min, fuse_last_filter, nullptr);
    matrix::segmented_sort_by_key<float, i32>(resources, p.values, p.indices, p.rows, starts.back(), offsets.p,
                                              select_min);
  })};
}

template <class T>
Attempt attempt(const raft::resources& resources, Problem<T> p) {
  Algorithm const choice = matrix::choose_select_k_algorithm(p.rows, p.len, p.k);
  if (choice == Algorithm::kWarpDistributedShm)
    return by_warp_queue<warpsort::warp_sort_distributed_ext>(resources, p);
  if constexpr (std::is_same_v<T, float>) {
    if (choice == Algorithm::kWarpImmediate) return by_warp_queue<warpsort::warp_sort_immediate>(resources, p);
    if (choice == Algorithm::kRadix11bits) return by_radix(resources, p, true);
    if (choice == Algorithm::kRadix11bitsExtraPass) return by_radix(resources, p, false);
  }
  return skip("RAFT picks an algorithm that this program was not compiled with");
}

int main() {
  raft::resources resources;
  // The timing's events are on this stream, and the pool keeps cudaMalloc out of the timing.
  raft::resource::set_cuda_stream(resources, cuda::stream_ref{cudaStreamLegacy});
  raft::resource::set_workspace_to_pool_resource(resources, size_t(2) << 30);
  return run_cases([&](auto problem) { return attempt(resources, problem); });
}
