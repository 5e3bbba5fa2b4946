#pragma once

#include <string_view>
#include <vector>

// What `tensordump run` needs to know about other processes.
namespace tensordump {

// The live processes below `root`, itself included, and those that started with `marker` ("NAME=value") in their
// environment, which finds the ones whose parent has gone. A root of 0, or an empty marker, is none.
std::vector<int> processTree(int root, std::string_view marker);

}  // namespace tensordump
