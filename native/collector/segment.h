#pragma once

#include <array>
#include <cstdio>

#include "collector/config.h"
#include "os/file.h"

namespace tensordump {

inline constexpr std::string_view kSegmentSuffix = ".segment";
inline constexpr std::string_view kIndexSuffix = ".index";

// The path of a segment's files, less the suffix. They are named after the position that they start at.
inline std::string segmentStem(const std::string& streamFolder, uint64_t start) {
  std::array<char, 17> name{};
  std::snprintf(name.data(), name.size(), "%016llx", static_cast<unsigned long long>(start));
  return streamFolder + "/" + name.data();
}

inline std::string segmentPath(const std::string& streamFolder, uint64_t start) {
  return segmentStem(streamFolder, start).append(kSegmentSuffix);
}

// The two files that hold `segmentBytes` of a stream. The lock on `data` keeps every process from evicting them.
struct Segment {
  Segment(Os& os, const Config& config, uint64_t start)
      : start(start),
        data(os, segmentPath(config.streamFolder(), start), OpenMode::CreateNew),
        index(os, segmentStem(config.streamFolder(), start).append(kIndexSuffix), OpenMode::CreateNew) {
    data.lock();
    data.preferDirect();
  }

  // For one that was never written to.
  void discard(Os& os) const {
    for (const File* file : {&index, &data}) checked(os.remove(file->path()), "remove", file->path());
  }

  uint64_t start;
  File data;
  File index;
  uint64_t indexBytes = 0;
};

}  // namespace tensordump
