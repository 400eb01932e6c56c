#include "simulator/chip/sites.h"

#include <algorithm>
#include <optional>

#include "backend/program/copies.h"

namespace tilewright {

absl::Status FindSites(const Program& program, BufferId id, Sites& sites) {
  const Buffer& buffer = program.buffers[id];
  const Layout& layout = buffer.layout;
  const Dims whole_strides = RowMajorStrides(buffer.type.shape);
  auto share = [&](const Dims& sizes, const Dims& strides) -> const Geometry* {
    for (const Geometry& known : sites.geometries) {
      if (known.type.shape == sizes && known.strides == strides) return &known;
    }
    Geometry& added = sites.geometries.emplace_back(
        TensorType{buffer.type.dtype, sizes}, strides);
    added.whole_strides = whole_strides;
    return &added;
  };
  const std::vector<BufferId> holders = buffer.on_tiles()
                                            ? std::vector<BufferId>()
                                            : program.BuffersOf(buffer.alias);
  CopyFinder finder(program);
  bool is_local = buffer.on_tiles() || layout.replicas.size() == 1;
  sites.of_block.reserve(layout.block_count());
  layout.ForEachBlock([&](const Block& block) {
    Sites::Site& site = sites.of_block.emplace_back();
    if (layout.rank() > 0)
      site.first = block.box.origin[std::min(1, layout.rank() - 1)];
    for (size_t axis = 0; axis < whole_strides.size(); ++axis)
      site.position += block.box.origin[axis] * whole_strides[axis];
    if (buffer.on_tiles()) {
      site.geometry = share(block.box.sizes, layout.Strides(block.box.sizes));
    } else if (const std::optional<InPlace> place =
                   finder.FindInPlace(buffer.alias, layout, block.box);
               place && place->tile == layout.TileOf(block, 0, program.tiles)) {
      site.geometry = share(block.box.sizes, place->strides);
      site.offset = place->offset * PackedBits(buffer.type.dtype);
      site.buffer = static_cast<int32_t>(
          std::ranges::find(holders, place->buffer) - holders.begin());
      site.block = static_cast<int32_t>(place->block);
    } else {
      is_local = false;
    }
  });
  if (is_local) return absl::OkStatus();
  return Invalid("buffer ", id, " is an alias of data on another tile");
}

}  // namespace tilewright
