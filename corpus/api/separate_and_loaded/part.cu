// Linked into the program as relocatable device code.

__device__ int offset;

__device__ int scaled(int value) { return 3 * value; }
