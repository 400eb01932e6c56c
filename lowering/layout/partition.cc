#include "lowering/layout/partition.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/algorithm/container.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

struct Cuts {
  int64_t count = 1;
  int64_t grain = 1;
};

// How Refine cuts each axis of a block.
absl::InlinedVector<Cuts, 8> ChooseCuts(const Dims& sizes, DimSpan order,
                                        int64_t pieces, int64_t min_elements,
                                        DimSpan whole_axes) {
  // The innermost axis is cut at whole vectors, which move at full speed.
  constexpr int64_t kVector = 4;
  absl::InlinedVector<Cuts, 8> cuts(sizes.size());
  int64_t inner = Product(sizes);  // What later axes can cut.
  pieces = std::clamp<int64_t>(inner / min_elements, 1, pieces);
  for (const int64_t axis : whole_axes) inner /= sizes[axis];
  int64_t stride = Product(sizes);
  bool is_cut = false;
  for (const int64_t axis : order) {
    if (pieces == 1) break;
    stride /= sizes[axis];
    if (sizes[axis] == 1 || absl::c_linear_search(whole_axes, axis)) continue;
    auto& [count, grain] = cuts[axis];
    if (stride == 1 && sizes[axis] >= pieces * kVector) grain = kVector;
    const int64_t size = CeilDiv(sizes[axis], grain);
    // The fewest cuts that give the smallest size leave most to the next axes.
    auto fewest = [&](int64_t most) {
      return CeilDiv(size, CeilDiv(size, most));
    };
    count = fewest(pieces);
    inner /= sizes[axis];
    // Cuts that use just over half of the pieces leave nothing to the next
    // axes.
    if (!is_cut && count * 4 < pieces * 3 && count * 2 > pieces) {
      const int64_t half = fewest(pieces / 3 + 1);
      const int64_t finer = CeilDiv(inner, pieces / half);
      if (CeilDiv(size, half) * finer * 5 < CeilDiv(size, count) * inner * 4)
        count = half;
    }
    is_cut = is_cut || count > 1;
    pieces /= count;
  }
  return cuts;
}

}  // namespace

Parts Cut(const Part& whole, int64_t count, int64_t grain,
          int64_t tile_stride) {
  const int64_t grains = CeilDiv(whole.size, grain);
  count = std::min(count, grains);
  auto edge = [&](int64_t i) {
    return std::min(
        whole.size,
        (i * (grains / count) + std::min(i, grains % count)) * grain);
  };
  Parts parts;
  for (int64_t i = 0; i < count; ++i) {
    parts.push_back({whole.begin + edge(i), edge(i + 1) - edge(i),
                     whole.tile + i * tile_stride});
  }
  return parts;
}

void AssignTiles(Layout& layout) {
  int64_t stride = 1;
  for (const int64_t axis : std::views::reverse(layout.order.sources())) {
    int64_t tile = 0;
    for (Part& part : layout.axes[axis])
      part.tile = std::exchange(tile, tile + stride);
    stride = tile;
  }
  layout.replicas = {0};
}

Layout Refine(Layout layout, int64_t pieces, int64_t min_elements,
              DimSpan whole_axes) {
  const auto cuts = ChooseCuts(layout.LargestBlock(), layout.order.sources(),
                               pieces, min_elements, whole_axes);
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (cuts[axis].count == 1) continue;
    for (const Part& part : std::exchange(layout.axes[axis], {})) {
      for (const Part& piece : Cut(part, cuts[axis].count, cuts[axis].grain))
        layout.axes[axis].push_back(piece);
    }
  }
  AssignTiles(layout);
  return layout;
}

Dims RefinedSizes(Dims sizes, int64_t pieces, int64_t min_elements,
                  DimSpan whole_axes) {
  const auto cuts = ChooseCuts(sizes, Range(0, std::ssize(sizes)), pieces,
                               min_elements, whole_axes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const auto [count, grain] = cuts[axis];
    if (count > 1) sizes[axis] = CeilDiv(sizes[axis], count * grain) * grain;
  }
  return sizes;
}

Layout Unsplit(const Dims& shape, Permutation order) {
  Layout layout = Layout::Whole(shape);
  layout.order = std::move(order);
  return layout;
}

Layout Collapsed(Layout layout, DimSpan axes) {
  for (const int64_t axis : axes) {
    std::vector<int64_t> replicas;
    for (const int64_t replica : layout.replicas) {
      for (const Part& part : layout.axes[axis])
        replicas.push_back(replica + part.tile);
    }
    layout.replicas = std::move(replicas);
    layout.axes[axis] = {{0, 1, 0}};
  }
  return layout;
}

Layout WithLeadingAxis(Layout layout, Parts parts) {
  Dims order = {0};
  for (const int64_t axis : layout.order.sources()) order.push_back(axis + 1);
  layout.order = Permutation::ComesFrom(order).value();
  layout.axes.insert(layout.axes.begin(), std::move(parts));
  return layout;
}

}  // namespace tilewright
