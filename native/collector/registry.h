#pragma once

#include <memory>

#include "collector/collector.h"

// Every open collector of the process, so that each is finalized however its owner ends. An owner is a JavaScript
// thread.
namespace tensordump::registry {

// From the first call on, `exit` finalizes whatever is still open.
void add(const void* owner, const std::shared_ptr<TensorDumpCollector>& collector);

// What the owner's collectors will be finalized as, if nobody finalizes them. Until it is said, they are aborted.
void expect(const void* owner, format::Status status, std::string_view reason);

// With a null owner, all of them.
void finalize(const void* owner);

}  // namespace tensordump::registry
