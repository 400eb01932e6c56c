#include "ir/shape.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace tilewright {

absl::Status CheckShape(DimSpan shape, int max_rank) {
  if (shape.size() > max_rank) {
    return Invalid("rank ", shape.size(), " is over the limit of ", max_rank);
  }
  // Lowering also pads a little.
  const int64_t most = max_rank > kMaxRank ? 4 * kMaxElements : kMaxElements;
  int64_t elements = 1;  // Of the axes that aren't empty.
  for (const int64_t size : shape) {
    if (size < 0) {
      return Invalid("the shape ", ToString(shape), " has a negative size");
    }
    if (size > most / elements) {
      return Invalid("the shape ", ToString(shape), " is over the limit of ",
                     most, " elements");
    }
    elements *= std::max<int64_t>(size, 1);
  }
  return absl::OkStatus();
}

int64_t Product(DimSpan dims) {
  // Unsigned, so that a shape not yet checked wraps and is refused later.
  uint64_t product = 1;
  for (const int64_t size : dims) product *= size;
  return static_cast<int64_t>(product);
}

Dims RowMajorStrides(DimSpan shape) {
  Dims strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

Dims Range(int64_t begin, int64_t end) {
  Dims range;
  for (int64_t i = begin; i < end; ++i) range.push_back(i);
  return range;
}

Dims Join(std::initializer_list<DimSpan> lists) {
  Dims all;
  for (const DimSpan list : lists)
    all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::string ToString(DimSpan dims) {
  return absl::StrCat("[", absl::StrJoin(dims, ","), "]");
}

bool NextIndex(DimSpan shape, Dims& index) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::optional<Dims> BroadcastShapes(DimSpan a, DimSpan b) {
  if (a.size() < b.size()) std::swap(a, b);
  Dims shape(a.begin(), a.end());
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = shape[a.size() - b.size() + i];
    if (size != 1 && b[i] != 1 && size != b[i]) return std::nullopt;
    if (size == 1) size = b[i];
  }
  return shape;
}

std::optional<Box> Intersect(const Box& a, const Box& b) {
  Box shared = a;
  for (size_t i = 0; i < a.origin.size(); ++i) {
    shared.origin[i] = std::max(a.origin[i], b.origin[i]);
    shared.sizes[i] =
        std::min(a.origin[i] + a.sizes[i], b.origin[i] + b.sizes[i]) -
        shared.origin[i];
    if (shared.sizes[i] <= 0) return std::nullopt;
  }
  return shared;
}

}  // namespace tilewright
