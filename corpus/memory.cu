// Prints what allocations cost the process in resident memory. Usage: memory device|managed|pinned|async live|rounds
#include <cstring>
#include <string>

#include "check.h"

static long resident_bytes() {
  long pages = 0;
  FILE* file = std::fopen("/proc/self/statm", "r");
  if (std::fscanf(file, "%*d %ld", &pages) != 1) std::exit(2);
  std::fclose(file);
  return pages * 4096;
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const std::string kind = arguments[1], mode = arguments[2];
  const int bytes = 64;
  auto allocate = [&] {
    void* block;
    CHECK(kind == "managed"  ? cudaMallocManaged(&block, bytes)
          : kind == "pinned" ? cudaMallocHost(&block, bytes)
          : kind == "async"  ? cudaMallocAsync(&block, bytes, 0)
                             : cudaMalloc(&block, bytes));
    CHECK(cudaMemset(block, 0, bytes));
    return block;
  };
  auto free_block = [&](void* block) {
    CHECK(kind == "pinned" ? cudaFreeHost(block) : kind == "async" ? cudaFreeAsync(block, 0) : cudaFree(block));
  };
  free_block(allocate());
  std::vector<void*> blocks(mode == "live" ? 100000 : 0);
  const long start = resident_bytes();
  if (mode == "live") {
    for (void*& block : blocks) block = allocate();
    std::printf("%ld bytes more than its size\n", (resident_bytes() - start) / long(blocks.size()) - bytes);
    for (void* block : blocks) free_block(block);
    return 0;
  }
  for (int round = 1; round <= 1000000; ++round) {
    free_block(allocate());
    if (round == 100000 || round == 1000000) std::printf("%d rounds: %ld KiB\n", round, (resident_bytes() - start) >> 10);
  }
}
