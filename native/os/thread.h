#pragma once

#include <functional>
#include <thread>

namespace tensordump {

// Starts a named thread that takes none of the program's signals, and does not preempt the program when it wakes.
std::thread startBackgroundThread(const char* name, std::function<void()> body);

}  // namespace tensordump
