// The words of a timeline: what time is spent on, and what does the work.

#pragma once

#include <array>
#include <cstdint>
#include <numeric>

namespace tilewright {

// What a cycle is spent on. These are the parts of the report's `cycles`,
// except that kHost leaves out remote memory.
enum class Cause : uint8_t {
  kCompute,
  kExchange,
  kSync,
  kChipLink,
  kHost,
  kRemote,
};

// Cycles by cause. They are doubles, since nested loops can pass 64 bits.
struct PathCycles {
  double& operator[](Cause cause) { return parts[static_cast<size_t>(cause)]; }
  double operator[](Cause cause) const {
    return parts[static_cast<size_t>(cause)];
  }
  double total() const {
    return std::accumulate(parts.begin(), parts.end(), 0.0);
  }
  void Add(const PathCycles& other, double times = 1) {
    for (size_t i = 0; i < parts.size(); ++i)
      parts[i] += times * other.parts[i];
  }

  std::array<double, 6> parts{};
};

// What does one thing at a time. Each chip has one of each, besides its links.
// The network counts only for exchanges in the background.
enum class Resource : uint8_t { kTiles, kHost, kMemory, kChipLink, kNetwork };
using ByResource = std::array<double, 5>;

// A stretch of time for which a resource is busy.
struct Activity {
  int64_t stage = 0;
  Resource resource = Resource::kTiles;
  int64_t step = 0;          // The first that it covers.
  int64_t micro_batch = -1;  // Negative outside a pipeline's micro-batches.
  double start = 0;
  double end = 0;
  // The activity that it waited for last, as an index. Following these from the
  // end of the run gives the critical path.
  int64_t previous = -1;
  bool is_critical = false;
};

}  // namespace tilewright
