#pragma once

#include "collector/config.h"
#include "os/os.h"

namespace tensordump {

// Removes the run's oldest segments, whichever process wrote them, until its files take at most `limit` bytes.
// Segments that are being written are passed over, as are this stream's from the position `spareFrom` on.
void evict(Os& os, const Config& config, uint64_t limit, uint64_t spareFrom);

}  // namespace tensordump
