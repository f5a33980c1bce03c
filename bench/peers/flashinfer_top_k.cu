// Timings of FlashInfer's row-wise top-k in its sorted, deterministic form, as TSV.
#include "top_k.cuh"

#include <flashinfer/math.cuh>  // topk.cuh needs it and does not include it.

#include <flashinfer/topk.cuh>

namespace sampling = flashinfer::sampling;

int device_attribute(cudaDeviceAttr attribute) {
  int value;
  CHECK(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

template <class T>
Attempt attempt(Problem<T> p) {
  constexpr bool sorted = true, deterministic = true;
  if (p.k > 2048) return skip("sorted output ends at k = 2,048");

  // The radix kernel holds a row in the shared memory of blocks that wait for each other. FlashInfer does not
  // check that they can all be resident, and would hang. The margin covers the kernel's other shared memory.
  size_t const multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount);
  size_t const bytes_per_block = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - (32 << 10);
  bool const is_radix =
    !sampling::ShouldUseFilteredTopK<T>(p.rows, p.k, p.len, deterministic, sampling::TopKTieBreak::None);
  if (is_radix && p.len * sizeof(T) > multiprocessors * bytes_per_block)
    return skip("a row must fit the card's shared memory");

  // A state for each group of blocks, of which there is at most one for each multiprocessor. The kernel needs
  // zeros there, and leaves them so.
  Buffer<u8> states(multiprocessors *
                    (sizeof(sampling::RadixRowState) + sizeof(sampling::RadixDeterministicCollectScratch)));
  states.set_bytes(0);
  return {measure([&] {
    CHECK(sampling::TopKDispatch<T, i32>(p.items, p.indices, p.values, p.rows, p.k, p.len,
                                         reinterpret_cast<sampling::RadixRowState*>(states.p), sorted,
                                         deterministic));
  })};
}

int main() { return run_cases([](auto problem) { return attempt(problem); }); }
