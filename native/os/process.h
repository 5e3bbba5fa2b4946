#pragma once

#include <string_view>
#include <vector>

// What `tensordump run` needs to know about other processes.
namespace tensordump {

// The live processes below `root`, itself included, and those that started with `marker` ("NAME=value") in their
// environment, which finds the ones whose parent has gone. Never the caller. A root of 0 is none.
std::vector<int> processTree(int root, std::string_view marker);

// Starts noting who sends this signal, for which a handler must be in place already.
void watchSender(int signal);
// Whether its last sender was the terminal, which sends to the whole foreground group.
bool cameFromTerminal(int signal);

}  // namespace tensordump
