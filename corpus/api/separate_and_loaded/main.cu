// Separately compiled device code, a plugin that is opened and closed twice, and a child process.
// expect: clean
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../check.h"

extern __device__ int offset;
__device__ int scaled(int value);

__global__ void transform(int* values) { values[threadIdx.x] = scaled(values[threadIdx.x]) + offset; }

bool links_its_parts() {
  int *d_values = to_device<int>({1, 2}), hundred = 100;
  CHECK(cudaMemcpyToSymbol(offset, &hundred, sizeof hundred));
  transform<<<1, 2>>>(d_values);
  finish();
  bool good = to_host(d_values, 2) == std::vector<int>{103, 106};
  release(d_values);
  return good;
}

// The plugin's variable starts afresh each time it is opened.
bool plugin_counts_from_one() {
  void* plugin = dlopen("libplugin.so", RTLD_NOW);
  auto count = reinterpret_cast<int (*)()>(dlsym(plugin, "count"));
  bool good = count() == 1 && count() == 2;
  return dlclose(plugin) == 0 && good;
}

bool child_succeeds(char* program) {
  int status = 1;
  if (fork() == 0) _exit(execl(program, program, "child", nullptr));
  wait(&status);
  return status == 0;
}

int main(int count, char** arguments) {
  if (count > 1) return !links_its_parts();
  return verdict(links_its_parts() && plugin_counts_from_one() && plugin_counts_from_one() &&
                 child_succeeds(arguments[0]));
}
