// Static shapes, boxes within them, and tensor types.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "ir/dtype.h"
#include "support/fields.h"
#include "support/status.h"

namespace tilewright {

// The limits of a tensor in a graph. Lowering adds a few axes of its own.
inline constexpr int kMaxRank = 12;
inline constexpr int kMaxLoweredRank = 16;
inline constexpr int64_t kMaxElements = int64_t{1} << 36;
// A loop that has run this often without ending is an error.
inline constexpr int64_t kMaxLoopTrips = 1 << 20;

// One number for each axis, or a list of axes.
using Dims = absl::InlinedVector<int64_t, 6>;
using DimSpan = absl::Span<const int64_t>;

// Checks signs and limits. Arithmetic on a shape that passes can't overflow.
absl::Status CheckShape(DimSpan shape, int max_rank = kMaxRank);

int64_t Product(DimSpan dims);
Dims RowMajorStrides(DimSpan shape);
// [begin, begin + 1, ..., end - 1].
Dims Range(int64_t begin, int64_t end);
// The lists, one after another.
Dims Join(std::initializer_list<DimSpan> lists);
// "[2,3]".
std::string ToString(DimSpan dims);

// Steps `index` to the next position in row-major order. After the last one it
// wraps to zero and returns false.
bool NextIndex(DimSpan shape, Dims& index);

// The shape that numpy's broadcasting gives, if the two are compatible.
std::optional<Dims> BroadcastShapes(DimSpan a, DimSpan b);

// A rectangular region of a tensor.
struct Box {
  Dims origin;
  Dims sizes;
  TW_FIELDS(Box, origin, sizes)
};

// The part that two boxes share, unless it is empty.
std::optional<Box> Intersect(const Box& a, const Box& b);

struct TensorType {
  DType dtype = DType::kF32;
  Dims shape;
  TW_FIELDS(TensorType, dtype, shape)

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return Product(shape); }
  int64_t bytes() const { return elements() * BytesOf(dtype); }
  // On a device, where elements under 8 bits share bytes.
  int64_t packed_bytes() const { return PackedBytes(dtype, elements()); }

  // "f32[2,3]".
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const TensorType& type) {
    sink.Append(absl::StrCat(type.dtype, ToString(type.shape)));
  }
};

}  // namespace tilewright
