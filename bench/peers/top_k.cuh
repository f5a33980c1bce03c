// The cases, inputs and checking shared by the benchmarks of row-wise top-k. bench/src/rows.rs has the same.
#pragma once

#include "bench.cuh"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <numeric>

template <> inline constexpr const char* name_of<__half>        = "f16";
template <> inline constexpr const char* name_of<__nv_bfloat16> = "bf16";

enum class Input { normal, ascending, equal, clustered, masked };
inline constexpr const char* input_names[] = {"normal", "ascending", "equal", "clustered", "masked"};

__device__ inline float score(Input input, u64 i, u64 len) {
  switch (input) {
    case Input::ascending: return float(i % len);
    case Input::equal: return 1;
    // 4,096 neighbouring floats, which agree in their top 20 bits.
    case Input::clustered: return 1 + float(mix64(i) % 4096) * 0x1p-23f;
    // About 50 items in a row of 128,256 are finite, so some rows have fewer than k and some have more.
    case Input::masked: return mix64(~i) % 2560 == 0 ? normal_float(i) : -INFINITY;
    default: return normal_float(i);
  }
}

template <class T>
__global__ void fill_scores(T* items, size_t n, Input input, u64 len) {
  if (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < n) items[i] = T(score(input, i, len));
}

// A peer writes the k largest items of each row to `values`, largest first, and their columns to `indices`.
template <class T>
struct Problem {
  int rows, len, k;
  T* items;
  T* values;
  i32* indices;
};

// A peer's time, or why it cannot take the case.
struct Attempt {
  Timing timing{};
  const char* skipped = nullptr;
};
inline Attempt skip(const char* reason) { return {{}, reason}; }

// Counts of rows.
struct Findings {
  int wrong = 0, unsorted = 0, other_ties = 0;

  std::string note() const {
    std::string text;
    auto add = [&](int rows, const char* what) {
      if (rows) text += (text.empty() ? "" : ", ") + std::to_string(rows) + what;
    };
    add(wrong, " rows with wrong members");
    add(unsorted, " rows unsorted");
    add(other_ties, " rows with ties not by lower index");
    return text.empty() ? "-" : text;
  }
};

// Holds each row to a partial sort on the host. Any choice among equal items is right.
template <class T>
Findings verify(const std::vector<T>& items, const std::vector<T>& values, const std::vector<i32>& indices,
                int len, int k) {
  Findings findings;
  std::vector<float> row(len);
  std::vector<i32> order(len);
  auto is_before = [&](i32 a, i32 b) { return row[a] > row[b] || (row[a] == row[b] && a < b); };
  auto is_larger = [&](i32 a, i32 b) { return row[a] > row[b]; };
  auto is_equal  = [&](i32 a, i32 b) { return row[a] == row[b]; };
  for (size_t r = 0; r < items.size() / len; ++r) {
    for (int i = 0; i < len; ++i) row[i] = float(items[r * len + i]);
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + k, order.end(), is_before);

    std::vector<i32> const given(indices.begin() + r * k, indices.begin() + (r + 1) * k);
    bool right = true;
    for (int i = 0; i < k; ++i)
      right = right && given[i] >= 0 && given[i] < len && row[given[i]] == float(values[r * k + i]);
    if (right) {
      auto members = given;
      std::sort(members.begin(), members.end(), is_before);
      right = std::adjacent_find(members.begin(), members.end()) == members.end() &&
              std::equal(members.begin(), members.end(), order.begin(), is_equal);
    }
    if (!right) ++findings.wrong;
    else if (!std::is_sorted(given.begin(), given.end(), is_larger)) ++findings.unsorted;
    else if (!std::equal(given.begin(), given.end(), order.begin())) ++findings.other_ties;
  }
  return findings;
}

template <class T, class Peer>
void run_case(Peer peer, int rows, int len, int k, Input input = Input::normal) {
  std::string const op = "top_k/" + std::to_string(rows) + "x" + std::to_string(len) + "/k" + std::to_string(k) +
                         "/" + input_names[int(input)];
  Buffer<T> items(size_t(rows) * len), values(size_t(rows) * k);
  Buffer<i32> indices(values.n);
  fill_scores<<<unsigned((items.n + 255) / 256), 256>>>(items.p, items.n, input, len);
  CHECK(cudaGetLastError());
  Attempt const attempt = peer(Problem<T>{rows, len, k, items.p, values.p, indices.p});
  if (attempt.skipped) {
    std::fprintf(stderr, "skipped %s %s: %s\n", op.c_str(), name_of<T>, attempt.skipped);
    return;
  }
  Findings const findings = verify(items.host(), values.host(), indices.host(), len, k);
  double const bytes      = double(items.n) * sizeof(T) + double(values.n) * (sizeof(T) + sizeof(i32));
  report(op, name_of<T>, items.n, bytes, attempt.timing, findings.wrong == 0, findings.note());
}

// Runs the top-k cases of bench/shapes.tsv, then one shape on hard inputs. `peer` maps a Problem to an Attempt.
template <class Peer>
int run_cases(Peer peer) {
  print_header();
  for (int len : {1'000, 30'000, 1'000'000, 10'000'000}) run_case<float>(peer, 1, len, 100);
  run_case<float>(peer, 1, 151'936, 50);
  run_case<float>(peer, 64, 151'936, 50);
  run_case<__half>(peer, 256, 128'256, 50);
  run_case<__nv_bfloat16>(peer, 256, 128'256, 50);
  run_case<float>(peer, 16'384, 256, 8);
  run_case<float>(peer, 128, 65'536, 2'048);
  run_case<float>(peer, 1'024, 100'000, 100);
  run_case<float>(peer, 100'000, 1'000, 5);
  for (Input input : {Input::normal, Input::ascending, Input::equal, Input::clustered, Input::masked})
    run_case<float>(peer, 256, 128'256, 50, input);
  return failures != 0;
}
