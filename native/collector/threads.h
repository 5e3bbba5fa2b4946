#pragma once

#include "collector/shared.h"

// The bodies of the collector's three threads. Each returns once finalize has begun and its part is done, or may throw
// to fail the dump.
namespace tensordump {

// Makes the files, watches over the run, and closes the files when the other two are over.
void runMgmt(Shared& shared);

// Gives each frame in the arena its statistics and checksums.
void runPoll(Shared& shared);

// Moves sealed frames into segments, indexes them, and frees their room in the arena.
void runWriter(Shared& shared);

}  // namespace tensordump
