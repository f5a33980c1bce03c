// A lock-free stack counts its pushes above a 48-bit pointer, which is sign-extended again. Nodes come from
// `malloc` in the kernel, and their items from the last of many allocations.
// expect: clean
#include "../check.h"

using Word = unsigned long long;
struct Node { Word next; Word item; };

template <class T>
__device__ T* untagged(Word word) { return reinterpret_cast<T*>(static_cast<long long>(word << 16) >> 16); }

__global__ void push(Word* head, int* items) {
  Node* node = static_cast<Node*>(malloc(sizeof(Node)));
  node->item = Word(&items[threadIdx.x]) | Word(0xffff) << 48;
  for (Word seen = *head, expected = ~seen; seen != expected;) {
    node->next = expected = seen;
    seen = atomicCAS(head, expected, Word(node) | ((expected >> 48) + 1) << 48);
  }
}

__global__ void drain(const Word* head, int* out) {
  *out = int(*head >> 48);
  for (Node* node = untagged<Node>(*head); node;) {
    Node* next = untagged<Node>(node->next);
    *out += *untagged<int>(node->item);
    free(node);
    node = next;
  }
}

int main() {
  for (int i = 0; i < 500; ++i) release(device_array<char>(size_t(1) << 30));
  int *items = to_device(std::vector<int>(96, 10)), *out = device_array<int>(1);
  Word* head = device_zeros<Word>(1);
  push<<<1, 96>>>(head, items);
  drain<<<1, 1>>>(head, out);
  finish();
  bool good = to_host(out, 1)[0] == 96 * 11;
  release(items, out, head);
  return verdict(good);
}
