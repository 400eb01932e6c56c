#include "ir/tiling.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"

namespace tilewright {
namespace {

bool InBounds(const Box& box, const Dims& shape) {
  if (box.origin.size() != shape.size() || box.sizes.size() != shape.size()) {
    return false;
  }
  for (size_t i = 0; i < shape.size(); ++i) {
    if (box.origin[i] < 0 || box.sizes[i] < 0 ||
        box.sizes[i] > shape[i] - box.origin[i]) {
      return false;
    }
  }
  return true;
}

// Sweeps along the axis that separates the windows best, so that windows laid
// end to end cost n log n.
absl::Status CheckDisjoint(const std::vector<Box>& windows, size_t rank) {
  if (rank == 0) {
    return windows.size() > 1 ? Invalid("windows 0 and 1 overlap")
                              : absl::OkStatus();
  }
  size_t axis = 0;
  size_t most_origins = 0;
  for (size_t i = 0; i < rank; ++i) {
    absl::flat_hash_set<int64_t> origins;
    for (const Box& window : windows) origins.insert(window.origin[i]);
    if (origins.size() > most_origins) axis = i;
    most_origins = std::max(most_origins, origins.size());
  }
  // Empty windows overlap nothing, and any number can share an origin.
  Dims order;
  for (int64_t i = 0; i < std::ssize(windows); ++i) {
    if (Product(windows[i].sizes) > 0) order.push_back(i);
  }
  std::ranges::stable_sort(order, {},
                           [&](int64_t i) { return windows[i].origin[axis]; });
  for (auto a = order.begin(); a != order.end(); ++a) {
    const int64_t end = windows[*a].origin[axis] + windows[*a].sizes[axis];
    for (auto b = a + 1; b != order.end() && windows[*b].origin[axis] < end;
         ++b) {
      if (Intersect(windows[*a], windows[*b])) {
        return Invalid("windows ", *a, " and ", *b, " overlap");
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tiling> Tiling::Create(Dims shape, std::vector<Box> windows) {
  ABSL_RETURN_IF_ERROR(CheckShape(shape, kMaxLoweredRank));
  int64_t covered = 0;
  for (const Box& window : windows) {
    if (!InBounds(window, shape)) {
      return Invalid("the window of ", ToString(window.sizes), " at ",
                     ToString(window.origin), " is outside ", ToString(shape));
    }
    covered += Product(window.sizes);
  }
  ABSL_RETURN_IF_ERROR(CheckDisjoint(windows, shape.size()));
  if (covered != Product(shape)) {
    return Invalid("the windows leave a gap: they cover ", covered, " of the ",
                   Product(shape), " elements of ", ToString(shape));
  }
  return Tiling(std::move(shape), std::move(windows));
}

absl::StatusOr<Tiling> Tiling::AlongAxis(absl::Span<const Dims> shapes,
                                         int64_t axis) {
  if (shapes.empty()) return Invalid("there are no parts");
  Dims shape = shapes.front();
  if (axis < 0 || axis >= std::ssize(shape)) {
    return Invalid("axis ", axis, " is out of range for ", ToString(shape));
  }
  std::vector<Box> windows;
  Dims origin(shape.size());
  for (const Dims& part : shapes) {
    ABSL_RETURN_IF_ERROR(CheckShape(part, kMaxLoweredRank));
    if (part.size() == shape.size()) shape[axis] = part[axis];
    if (part != shape) {
      return Invalid("parts ", ToString(shapes.front()), " and ",
                     ToString(part), " differ outside axis ", axis);
    }
    windows.push_back({origin, part});
    origin[axis] += part[axis];
  }
  shape[axis] = origin[axis];
  return Create(std::move(shape), std::move(windows));
}

Tiling Tiling::Permuted(const Permutation& permutation) const {
  std::vector<Box> windows;
  windows.reserve(windows_.size());
  for (const Box& window : windows_) {
    windows.push_back(
        {permutation.Apply(window.origin), permutation.Apply(window.sizes)});
  }
  return {permutation.Apply(shape_), std::move(windows)};
}

}  // namespace tilewright
