#include "backend/machine/area.h"

#include <algorithm>

#include "backend/machine/energy_model.h"
#include "backend/machine/matrix_use.h"

namespace tilewright {
namespace {

// The modes share their multipliers, so the largest decides. A multiplier grows
// with the square of its width.
double SixteenBitMacs(const Target& target) {
  double most = 0;
  for (const MatrixMode& mode : target.matrix_modes()) {
    const double width = BitsOf(MultipliedType(mode)) / 16.0;
    most = std::max(most,
                    static_cast<double>(mode.macs_per_cycle()) * width * width);
  }
  return HasPasses(target) ? most / kExactPasses : most;
}

}  // namespace

Profile::Area AreaOf(const Target& target) {
  const Target::Area& each = target.area();
  const double tiles =
      static_cast<double>(target.tiles() + each.spare_tiles()) *
      each.process_scale();
  auto on_tiles = [&](int64_t count, double mm2) {
    return tiles * static_cast<double>(count) * mm2;
  };
  const int64_t lanes = target.vector().has_lanes() ? target.vector().lanes()
                                                    : target.vector_bytes() / 4;
  Profile::Area area;
  area.set_tile_memory(
      on_tiles(target.tile_bytes(), each.mib_mm2() / (1 << 20)) +
      on_tiles(target.load_bytes_per_cycle(), each.load_byte_mm2()));
  area.set_matrix(tiles * SixteenBitMacs(target) * each.mac_mm2());
  area.set_vector(on_tiles(lanes, each.lane_mm2()));
  area.set_cores(tiles * each.core_mm2());
  area.set_network(
      on_tiles(target.exchange_bytes_per_cycle(), each.network_byte_mm2()));
  // Remote memory that is not the chip's own shares the host's interface.
  const double dram =
      target.has_memory() ? target.remote_bytes_per_second() : 0;
  area.set_interfaces(
      (dram * each.dram_gb_mm2() +
       (target.host_bytes_per_second() + target.link_bytes_per_second()) *
           each.link_gb_mm2()) /
      1e9);
  area.set_other(each.other_mm2() * each.process_scale());
  area.set_total(area.tile_memory() + area.matrix() + area.vector() +
                 area.cores() + area.network() + area.interfaces() +
                 area.other());
  return area;
}

}  // namespace tilewright
