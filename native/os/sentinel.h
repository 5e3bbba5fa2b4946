#pragma once

#include <string>
#include <vector>

namespace tensordump {

// A child that does the two things which a process cannot do for itself.
//
// It tells a signal for the whole process group from one for its parent alone, as it stays in the group with every
// signal blocked. Sent a signal's number as one byte, it answers 1 if it has had that signal since it was last asked,
// and otherwise 0.
//
// It also outlives a parent that is killed. When its socket closes it becomes the program `cleanup`.
struct Sentinel {
  int pid = -1;  // stays so if the system has no process or descriptor to spare
  int socket = -1;
};

Sentinel startSentinel(std::vector<std::string> cleanup);

// Ends it, with no cleanup.
void dismiss(Sentinel sentinel);

}  // namespace tensordump
