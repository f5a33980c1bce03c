// A shared hash table claims keys by compare-and-swap. That does not excuse reading the counts beside them early.
// expect: race
#include "../check.h"

constexpr int kSlots = 64, kKeys = 40;
struct Slot { int key, count; };

__global__ void count_keys(const int* keys, int* counts) {
  __shared__ Slot table[kSlots];
  int t = threadIdx.x, key = keys[t], at = key * 7 % kSlots;
  if (t < kSlots) table[t] = {-1, 0};
  __syncthreads();
  for (;; at = (at + 1) % kSlots) {
    int found = table[at].key;
    if (found == -1) found = atomicCAS(&table[at].key, -1, key);
    if (found == -1 || found == key) break;
  }
  __syncthreads();
  atomicAdd(&table[at].count, 1);  // <- bug
#ifdef FIXED
  __syncthreads();
#endif
  if (t < kSlots && table[t].key >= 0) counts[table[t].key] = table[t].count;  // <- bug
}

int main() {
  auto keys = sample(256, kKeys);
  std::vector<int> want(kKeys);
  for (int key : keys) ++want[key];
  int *d_keys = to_device(keys), *d_counts = device_zeros<int>(kKeys);
  count_keys<<<1, 256>>>(d_keys, d_counts);
  finish();
  bool good = to_host(d_counts, kKeys) == want;
  release(d_keys, d_counts);
  return verdict(good);
}
