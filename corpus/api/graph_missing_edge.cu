// A graph built node by node copies its result back without depending on the kernel that makes it.
// expect: stream-race
// flags: -g
#include "../check.h"

__global__ void add(int* values, int amount) { values[threadIdx.x] += amount; }  // <- bug

struct Tally {
  const int* values;
  int sum;
};

void take_first(void* data) {
  auto* tally = static_cast<Tally*>(data);
  tally->sum += tally->values[0];
}

int main() {
  const int n = 32, bytes = n * sizeof(int);
  int *pinned, amount = 1;
  CHECK(cudaMallocHost(&pinned, bytes));
  Tally tally{pinned, 0};
  cudaGraph_t graph;
  cudaGraphNode_t allocate, fill, kernel, copy, host, release;
  CHECK(cudaGraphCreate(&graph, 0));

  cudaMemAllocNodeParams memory{};
  memory.poolProps.allocType = cudaMemAllocationTypePinned;
  memory.poolProps.location = {cudaMemLocationTypeDevice, 0};
  memory.bytesize = bytes;
  CHECK(cudaGraphAddMemAllocNode(&allocate, graph, nullptr, 0, &memory));
  cudaMemsetParams hundreds{memory.dptr, 0, 100, sizeof(int), n, 1};
  CHECK(cudaGraphAddMemsetNode(&fill, graph, &allocate, 1, &hundreds));
  void* arguments[] = {&memory.dptr, &amount};
  cudaKernelNodeParams launch{reinterpret_cast<void*>(add), 1, n, 0, arguments};
  CHECK(cudaGraphAddKernelNode(&kernel, graph, &fill, 1, &launch));
#ifdef FIXED
  cudaGraphNode_t before_copy = kernel;
#else
  cudaGraphNode_t before_copy = fill;
#endif
  CHECK(cudaGraphAddMemcpyNode1D(&copy, graph, &before_copy, 1, pinned, memory.dptr, bytes, cudaMemcpyDefault));  // <- bug
  cudaHostNodeParams callback{take_first, &tally};
  CHECK(cudaGraphAddHostNode(&host, graph, &copy, 1, &callback));
  CHECK(cudaGraphAddMemFreeNode(&release, graph, &host, 1, memory.dptr));
#if CUDART_VERSION >= 13000
  CHECK(cudaGraphAddDependencies(graph, &kernel, &release, nullptr, 1));
#else
  CHECK(cudaGraphAddDependencies(graph, &kernel, &release, 1));
#endif

  cudaGraphExec_t runnable;
  CHECK(cudaGraphInstantiate(&runnable, graph, 0));
  CHECK(cudaGraphLaunch(runnable, nullptr));
  amount = 20;
  CHECK(cudaGraphExecKernelNodeSetParams(runnable, kernel, &launch));
  CHECK(cudaGraphLaunch(runnable, nullptr));
  finish();
  CHECK(cudaGraphExecDestroy(runnable));
  CHECK(cudaGraphDestroy(graph));
  CHECK(cudaFreeHost(pinned));
  return verdict(tally.sum == 101 + 120);
}
