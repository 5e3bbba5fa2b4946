#pragma once

#include <memory>

#include "collector/collector.h"

// Every open collector of the process, so that each is finalized however its owner ends. An owner is a JavaScript
// thread, and a null owner stands for all.
namespace tensordump::registry {

// From the first call on, `exit` finalizes whatever is still open.
void add(const void* owner, const std::shared_ptr<TensorDumpCollector>& collector);

// Finalizes a collector that the program has let go of. It counts as aborted until its owner ends, and then takes that
// ending, so that a dump's status does not depend on when garbage was collected.
void abandon(const std::shared_ptr<TensorDumpCollector>& collector);

// What the owner's collectors will be finalized as, if nobody finalizes them. Until it is said, they are aborted.
void expect(const void* owner, format::Status status, std::string_view reason);

void finalize(const void* owner);

// Folds the dead arenas of a run in the background, for a process that may have no collector. `exit` waits for it.
void beginFold(const std::shared_ptr<Os>& os, const std::string& runFolder, Milliseconds stallTimeout);

}  // namespace tensordump::registry
