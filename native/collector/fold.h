#pragma once

#include "collector/config.h"
#include "os/os.h"

// To fold an arena is to move what it holds into its stream's segments and remove it, once its collector has gone.
// A reader sees the same before, during and after. A fold that fails, or is cut short, leaves the arena as it was.
// None of these functions throws a storage fault.
namespace tensordump {

struct ArenaFile {
  std::string streamFolder;
  uint64_t bytes = 0;
  bool isDead = false;  // no collector holds the stream
};

struct RunArenas {
  size_t streams = 0;  // how many were looked at
  std::vector<ArenaFile> files;
};

// The arenas of a run, as far as they can be opened. The stream with the name `except` is passed over.
RunArenas findArenas(Os& os, const std::string& runFolder, std::string_view except = {});

// Folds the dead arenas of a run, and returns how many streams it looked at.
size_t foldRun(Os& os, const std::string& runFolder);

// The same for the newest runs in a folder of runs.
void foldRecentRuns(Os& os, const std::string& folder);

}  // namespace tensordump
