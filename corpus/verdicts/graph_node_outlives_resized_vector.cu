// A copy node points into a vector that then grows, and whose old block goes to another vector.
// expect: use-after-free
// flags: -g
#include "../check.h"

int main() {
  int* device = to_device(std::vector<int>(8, 5));
  std::vector<int> results(64);
#ifdef FIXED
  results.reserve(1000);
#endif
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t plan;
  CHECK(cudaGraphCreate(&graph, 0));
  CHECK(cudaGraphAddMemcpyNode1D(&node, graph, nullptr, 0, &results[40], device, 32, cudaMemcpyDefault));  // <- bug
  CHECK(cudaGraphInstantiate(&plan, graph));
  results.resize(1000);
  std::vector<int> bystander(64);
  CHECK(cudaGraphLaunch(plan, 0));
  finish();
  CHECK(cudaGraphExecDestroy(plan));
  CHECK(cudaGraphDestroy(graph));
  release(device);
  return verdict(results[47] == 5 && bystander[47] == 0);
}
