#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

// What `tensordump run` and replays need to know of processes, and do with them, that Node does not offer.
namespace tensordump {

// The live processes below `root`, itself included, and those that started with `marker` ("NAME=value") in their
// environment, which finds the ones whose parent has gone. A root of 0, or an empty marker, is none.
std::vector<int> processTree(int root, std::string_view marker);

// Node takes a child's death by a real-time signal for exit code 0. Call this once, when Node is listening for SIGCHLD,
// and `fatalRealTimeSignal` is from then on the last such signal that a child died of, or 0.
void watchChildren();
int fatalRealTimeSignal();

// How many descriptors this process may have open.
uint64_t descriptorLimit();

// Two connected sockets, on which a read or a write blocks for at most `timeoutMs` and then fails with EAGAIN. Node's
// own never block. Both are -1 if they cannot be made.
std::array<int, 2> socketPair(int timeoutMs);
// In a worker, Node warns when it is asked to close a descriptor that it did not open.
void closeSocket(int socket);

// Kills a child and reaps it, unless it has been reaped. One that is stuck in the kernel is waited for only a second.
void endChild(int pid);

// Sends a request to the wrapper's Unix socket, if that is still there, and waits until the wrapper has acted on it.
// The wrapper answers with SIGTERM, which this process ignores from now on, as it is ending already. An address that
// begins with a zero is in Linux's abstract namespace.
void requestStop(std::string_view address, std::string_view request);

// Dies of a signal, even one that Node handles or ignores, and leaves no core. Returns only in a container's first
// process, which cannot.
void dieOf(int signal);

}  // namespace tensordump
