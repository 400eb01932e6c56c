#include "backend/machine/fanout.h"

#include <algorithm>

#include "backend/grid.h"

namespace tilewright {
namespace {

bool IsInOneRow(Fanout fanout, int64_t columns) {
  return fanout.stride == 1 && fanout.count > 1 && columns % fanout.count == 0;
}

// How many multicasts reach all of a group.
int64_t RectanglesOf(Fanout fanout, int64_t columns) {
  const auto [stride, count] = fanout;
  if (stride == 1) {
    if (columns % count == 0 || count % columns == 0) return 1;
    return count < columns ? 2 : 3;
  }
  return columns % stride == 0 ? std::min(count, columns / stride) : count;
}

}  // namespace

double FanoutCycles(const Target& target, const MachineModel& machine,
                    Fanout fanout, Supplier supplier, double received,
                    double sent) {
  const Target::Network& network = target.network();
  const int64_t columns = machine.columns();
  const auto count = static_cast<double>(fanout.count);
  const double messages =
      network.has_multicast()
          ? std::min(count, static_cast<double>(RectanglesOf(fanout, columns)))
          : count;
  const bool is_scattered = messages == count;
  const bool is_far =
      supplier == Supplier::kOtherTiles || (is_scattered && fanout.count > 1);
  double cycles = std::max(
      received, is_far ? received / count * messages * machine.Crowding() : 0);
  if (!is_scattered && fanout.stride == 1 && fanout.count % columns != 0) {
    // Groups share a row's links where they straddle rows, or where their
    // multicasts go around a ring.
    const double sharers = messages > 1 ? 2
                           : supplier != Supplier::kMemory && IsTorus(target)
                               ? static_cast<double>(columns) / count
                               : 1;
    cycles =
        std::max(cycles, received * (1 + network.blocking() * (sharers - 1)));
  }
  if (fanout.count == 1)
    return std::max(cycles, supplier == Supplier::kMemory ? 0 : sent);
  const double reserving =
      is_scattered
          ? static_cast<double>(network.issue_cycles())
          : 2.0 * static_cast<double>(network.hop_cycles()) *
                std::min(count / messages, 2.0 * static_cast<double>(columns));
  return std::max(cycles, supplier == Supplier::kMemory
                              ? received + messages * (received + reserving)
                              : messages * (sent + reserving));
}

bool RunSideBySide(const Target& target, const MachineModel& machine, Fanout a,
                   Fanout b) {
  const int64_t columns = machine.columns();
  return a.count > 1 && b.count > 1 &&
         IsInOneRow(a, columns) != IsInOneRow(b, columns) && IsTorus(target);
}

}  // namespace tilewright
