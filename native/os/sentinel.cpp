#include "os/sentinel.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

namespace tensordump {
namespace {

bool takePending(int signal) {
  sigset_t signals;
  sigpending(&signals);
  if (sigismember(&signals, signal) != 1) return false;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  return sigwait(&signals, &signal) == 0;
}

// The parent has other threads, so nothing here may allocate or take a lock.
[[noreturn]] void standWatch(int socket, char* const* cleanup) {
  // A copy of a descriptor would keep the parent's locks and pipes. Its own files have the lowest free numbers.
  constexpr int kSpare = 256;
  for (int fd = 0; fd < socket + kSpare; fd++) {
    if (fd != socket) close(fd);
  }
  for (char byte = 0; read(socket, &byte, 1) == 1;) {
    byte = takePending(byte) ? 1 : 0;
    if (write(socket, &byte, 1) != 1) break;
  }
  setsid();
  // Ignoring a signal discards a pending one, which would end the cleanup as it starts.
  for (int number = 1; number < NSIG; number++) static_cast<void>(std::signal(number, SIG_IGN));
  execv(cleanup[0], cleanup);
  _exit(1);
}

}  // namespace

Sentinel startSentinel(std::vector<std::string> cleanup) {
  std::vector<char*> arguments(cleanup.size() + 1);
  std::ranges::transform(cleanup, arguments.begin(), [](std::string& argument) { return argument.data(); });
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) < 0) return {};
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);

  // Blocked before the fork, so that the child never runs one of the parent's handlers.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const int pid = fork();
  if (pid == 0) standWatch(ends[1], arguments.data());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  close(ends[1]);
  if (pid > 0) return {pid, ends[0]};
  close(ends[0]);
  return {};
}

void dismiss(Sentinel sentinel) {
  if (sentinel.pid <= 0) return;
  kill(sentinel.pid, SIGKILL);
  while (waitpid(sentinel.pid, nullptr, 0) < 0 && errno == EINTR) {
  }
  close(sentinel.socket);
}

}  // namespace tensordump
