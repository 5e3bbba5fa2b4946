#include "os/thread.h"

#include <pthread.h>
#include <sched.h>

#include <csignal>

namespace tensordump {

std::thread startBackgroundThread(const char* name, std::function<void()> body) {
  return std::thread([name, body = std::move(body)] {
    sigset_t signals;
    sigfillset(&signals);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&signals, fault);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
#ifdef __APPLE__
    pthread_setname_np(name);
#else
    pthread_setname_np(pthread_self(), name);
    const sched_param priority{};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &priority);
#endif
    body();
  });
}

}  // namespace tensordump
