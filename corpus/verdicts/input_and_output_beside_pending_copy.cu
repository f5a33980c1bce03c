// Every way to read and write a file works on a page that a pending copy shares. So do a thread that starts with
// all signals blocked, a signal handler, and a crash handler that comes late.
// expect: clean
#include <aio.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <thread>

#include "../check.h"

char* half;
volatile char seen;

int main() {
  const int bytes = 10000;
  char *device = device_zeros<char>(bytes), *pinned;
  CHECK(cudaMallocHost(&pinned, 2 * bytes));
  half = pinned + bytes;
  CHECK(cudaMemcpy(half, device, bytes, cudaMemcpyDeviceToHost));
  bool good = true;
  auto beside_copy = [&](auto use) {
    CHECK(cudaMemcpyAsync(pinned, device, bytes, cudaMemcpyDeviceToHost));
    good &= use();
    finish();
  };
  FILE* stream = std::tmpfile();
  int file = fileno(stream), pair[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
  iovec vector = {half, bytes};
  msghdr message = {nullptr, 0, &vector, 1};
  beside_copy([&] { return fwrite_unlocked(half, 1, bytes, stream) == bytes && !fflush(stream); });
  beside_copy([&] { return preadv(file, &vector, 1, 0) == bytes; });
  beside_copy([&] { return sendmsg(pair[0], &message, 0) == bytes; });
  beside_copy([&] { return recvfrom(pair[1], half, bytes, MSG_WAITALL, nullptr, nullptr) == bytes; });
  beside_copy([&] { return syscall(SYS_write, file, half, bytes) == bytes; });

  sigset_t all, old;
  sigfillset(&all);
  beside_copy([&] {
    pthread_sigmask(SIG_BLOCK, &all, &old);
    std::thread worker([] { seen = half[0]; });
    pthread_sigmask(SIG_SETMASK, &old, &all);
    worker.join();
    return sigismember(&all, SIGSEGV) && !sigismember(&old, SIGSEGV);
  });
  struct sigaction action = {}, before;
  action.sa_handler = [](int) { seen = half[1]; };
  action.sa_mask = all;
  beside_copy([&] { return !sigaction(SIGUSR1, &action, nullptr) && !raise(SIGUSR1); });
  action.sa_handler = [](int) { _exit(3); };
  beside_copy([&] { return !sigaction(SIGSEGV, &action, &before) && before.sa_handler == SIG_DFL && !half[2]; });

  beside_copy([&] { return getrandom(half, 64, 0) == 64; });
  beside_copy([&] {
    aiocb request = {}, *list = &request;
    request.aio_fildes = file, request.aio_buf = half, request.aio_nbytes = bytes;
    return !aio_write(&request) && !aio_suspend(&list, 1, nullptr) && aio_return(&request) == bytes;
  });
  CHECK(cudaFreeHost(pinned));
  release(device);
  return verdict(good);
}
