// Times bare messages, so that the calibration can hold the clock's own model
// of the network and the links against measurements of them.

#include "backend/machine/network_load.h"
#include "nanobind/stl/array.h"
#include "nanobind/stl/pair.h"
#include "python/binding.h"

namespace tilewright {
namespace {

// x and y of the sender, of the first and the last receiver, and then the
// receivers, bytes, count and plane.
using Numbers = std::array<int64_t, 10>;
using Messages = std::vector<std::pair<std::string, Numbers>>;

absl::StatusOr<double> TimeMessages(const Target& target,
                                    const Messages& messages) {
  if (!HasGrid(target)) return Invalid("the target has no grid");
  const Grid grid(target);
  NetworkLoad load(target, grid);
  bool uses_memory = false;
  for (const auto& [kind, numbers] : messages) {
    const auto [x, y, x0, y0, x1, y1, receivers, size, times, which] = numbers;
    if (std::ranges::min(numbers) < 0 || std::max({x, x0, x1}) >= grid.width ||
        std::max({y, y0, y1}) >= grid.height || which > 1)
      return Invalid("a message lies off the grid");
    const auto bytes = static_cast<double>(size);
    const auto count = static_cast<double>(times);
    const auto plane = static_cast<int>(which);
    const bool is_dram = kind.starts_with("dram");
    const bool is_read = kind.ends_with("read");
    uses_memory = uses_memory || is_dram;
    if (kind.starts_with("multicast")) {
      load.Add(Multicast{{x, y},
                         {x0, y0},
                         {x1, y1},
                         receivers,
                         bytes,
                         count,
                         kind.ends_with("linked"),
                         plane});
    } else {
      load.Add(Unicast{{{x, y}, is_dram && is_read},
                       {{x0, y0}, is_dram && !is_read},
                       bytes,
                       count,
                       is_read,
                       plane});
    }
  }
  const MachineModel machine(target);
  const NetworkLoad::Total total = std::move(load).Finish();
  return total.cycles +
         static_cast<double>(uses_memory ? machine.RemoteLatency()
                                         : machine.SetupCycles(total.hops));
}

}  // namespace

void BindNetwork(nb::module_& module) {
  module.def("time_messages",
             [](const Target& target, const Messages& messages) {
               return Call([&] { return TimeMessages(target, messages); });
             });
  // Gives the cycles for which the bytes keep a link busy, and their latency.
  module.def("time_link", [](const Target& target, uint32_t bytes) {
    const MachineModel machine(target);
    return std::pair(machine.LinkCycles(bytes), machine.LinkLatency(1, bytes));
  });
  // Gives the places of the tiles, and of the channels.
  module.def("places", [](const Target& target) {
    const Grid grid(target);
    std::array<std::vector<std::pair<int64_t, int64_t>>, 2> places;
    for (int64_t tile = 0; tile < target.tiles(); ++tile)
      places[0].emplace_back(grid.PlaceOf(tile).x, grid.PlaceOf(tile).y);
    for (const Place channel : grid.channels)
      places[1].emplace_back(channel.x, channel.y);
    return places;
  });
}

}  // namespace tilewright
