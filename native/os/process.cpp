#include "os/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <string>

#ifdef __APPLE__
#include <sys/sysctl.h>
#else
#include <sys/prctl.h>

#include "os/os.h"
#endif

namespace tensordump {
namespace {

struct Process {
  int pid;
  int parent;
  std::string environment;  // each entry ends with a zero
};

#ifdef __APPLE__

std::string query(std::array<int, 3> name) {
  size_t bytes = 0;
  if (sysctl(name.data(), name.size(), nullptr, &bytes, nullptr, 0) < 0) return {};
  std::string answer(bytes *= 2, '\0');
  answer.resize(sysctl(name.data(), name.size(), answer.data(), &bytes, nullptr, 0) < 0 ? 0 : bytes);
  return answer;
}

std::vector<Process> liveProcesses() {
  const std::string table = query({CTL_KERN, KERN_PROC, KERN_PROC_ALL});
  const auto* rows = reinterpret_cast<const kinfo_proc*>(table.data());
  std::vector<Process> processes;
  for (size_t i = 0; i < table.size() / sizeof(kinfo_proc); i++) {
    const int pid = rows[i].kp_proc.p_pid;
    if (rows[i].kp_proc.p_stat == SZOMB) continue;
    processes.push_back({pid, rows[i].kp_eproc.e_ppid, query({CTL_KERN, KERN_PROCARGS2, pid})});
  }
  return processes;
}

#else

// Empty if the process has gone or is another user's.
std::string contents(const std::string& path) {
  std::string text;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  std::array<char, 4096> block{};
  for (ssize_t bytes = 0; (bytes = read(fd, block.data(), block.size())) > 0;) text.append(block.data(), bytes);
  close(fd);
  return text;
}

std::vector<Process> liveProcesses() {
  std::vector<FolderEntry> entries;
  Os().list("/proc", entries);
  std::vector<Process> processes;
  for (const FolderEntry& entry : entries) {
    const auto pid = static_cast<int>(std::strtol(entry.name.c_str(), nullptr, 10));
    // "pid (name) state parent ...", where the name may hold anything.
    const std::string status = pid > 0 ? contents("/proc/" + entry.name + "/stat") : "";
    const size_t nameEnd = status.rfind(')');
    if (nameEnd == std::string::npos || status.size() < nameEnd + 5 || status[nameEnd + 2] == 'Z') continue;
    const auto parent = static_cast<int>(std::strtol(&status[nameEnd + 4], nullptr, 10));
    processes.push_back({pid, parent, contents("/proc/" + entry.name + "/environ")});
  }
  return processes;
}

#endif

// Publishes a signal's number from the handler, on any thread, to the main one.
std::atomic<int> lastFatalSignal = 0;
void (*nodesChildHandler)(int) = nullptr;

void onChildEnded(int signal, siginfo_t* child, void* /*context*/) {
  constexpr int kFirstRealTime = 32;
  if (child->si_code == CLD_KILLED && child->si_status >= kFirstRealTime) lastFatalSignal = child->si_status;
  nodesChildHandler(signal);
}

void setTimeouts(int socket, int ms) {
  const timeval patience{.tv_sec = ms / 1000, .tv_usec = static_cast<suseconds_t>(ms % 1000) * 1000};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(socket, SOL_SOCKET, option, &patience, sizeof patience);
}

}  // namespace

std::vector<int> processTree(int root, std::string_view marker) {
  const std::vector<Process> processes = liveProcesses();
  const std::string entry = std::string(marker) + '\0';
  std::vector<int> tree;
  const auto has = [&](int pid) { return std::ranges::find(tree, pid) != tree.end(); };
  for (const Process& process : processes) {
    const bool isMarked = !marker.empty() && process.environment.find(entry) != std::string::npos;
    if (process.pid == root || isMarked) tree.push_back(process.pid);
  }
  for (size_t i = 0; i < tree.size(); i++) {
    for (const Process& process : processes) {
      if (process.parent == tree[i] && !has(process.pid)) tree.push_back(process.pid);
    }
  }
  return tree;
}

void watchChildren() {
  struct sigaction action = {};
  sigaction(SIGCHLD, nullptr, &action);
  nodesChildHandler = action.sa_handler;
  action.sa_sigaction = onChildEnded;
  // A pending notice of a stop would hide that of the death.
  action.sa_flags |= SA_SIGINFO | SA_NOCLDSTOP;
  sigaction(SIGCHLD, &action, nullptr);
}

int fatalRealTimeSignal() { return lastFatalSignal; }

uint64_t descriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

std::array<int, 2> socketPair(int timeoutMs) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) < 0) return {-1, -1};
  // macOS gives 8 KiB, and the two sides would then take turns at every few values.
  constexpr int kBufferBytes = 1 << 20;
  for (const int end : ends) {
    fcntl(end, F_SETFD, FD_CLOEXEC);
    setsockopt(end, SOL_SOCKET, SO_SNDBUF, &kBufferBytes, sizeof kBufferBytes);
    setTimeouts(end, timeoutMs);
  }
  return ends;
}

void closeSocket(int socket) { close(socket); }

void endChild(int pid) {
  for (int ms = 0; ms < 1000 && waitpid(pid, nullptr, WNOHANG) == 0; ms++) {
    kill(pid, SIGKILL);
    usleep(1000);
  }
}

void requestStop(std::string_view address, std::string_view request) {
  const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  if (fd < 0) return;
  static_cast<void>(std::signal(SIGTERM, SIG_IGN));
  sockaddr_un peer{};
  peer.sun_family = AF_UNIX;
  address.copy(peer.sun_path, sizeof peer.sun_path);
  // For a wrapper that has been suspended.
  setTimeouts(fd, 10'000);
  if (connect(fd, reinterpret_cast<const sockaddr*>(&peer), sizeof peer) == 0 &&
      send(fd, request.data(), request.size(), MSG_NOSIGNAL) > 0) {
    char none = 0;
    recv(fd, &none, 1, 0);
  }
  close(fd);
}

void dieOf(int signal) {
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
#ifndef __APPLE__
  // The limit does not hold where cores are piped to a program, such as systemd-coredump.
  prctl(PR_SET_DUMPABLE, 0);
#endif
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

}  // namespace tensordump
