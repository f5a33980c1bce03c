// A function returns a view of its own array, which is read inside a later call whose frame lies in the same place.
// expect: use-after-free
#include "../check.h"

struct View { const int* items; };

__device__ __noinline__ void doubled(const int* x, int n, int* spare, View* view) {
  int own[8];
#ifdef FIXED
  int* items = spare;
#else
  int* items = own;
#endif
  for (int i = 0; i < n; ++i) items[i] = 2 * x[i];
  view->items = items;
}

__device__ __noinline__ int middle_prefix(View view, int n) {
  int prefix[16];
  for (int i = 0; i < n; ++i) prefix[i] = view.items[i] + (i ? prefix[i - 1] : 0);  // <- bug
  return prefix[n / 2];
}

__global__ void run(const int* x, int n, int* out) {
  int spare[8];
  View view;
  doubled(x, n, spare, &view);
  *out = middle_prefix(view, n);
}

int main() {
  int *x = to_device(std::vector<int>{1, 2, 3, 4}), *out = device_array<int>(1);
  run<<<1, 1>>>(x, 4, out);
  finish();
  bool good = to_host(out, 1)[0] == 12;
  release(x, out);
  return verdict(good);
}
