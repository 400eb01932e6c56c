// A reordering of axes that can't be built invalid.

#pragma once

#include <cstdint>
#include <utility>

#include "ir/shape.h"
#include "support/status.h"

namespace tilewright {

class Permutation {
 public:
  Permutation() = default;  // Of rank zero.

  static Permutation Identity(int rank);
  // Axis i of the result comes from axis `sources[i]`, as in ONNX and numpy.
  // ComesFrom({1, 2, 0}) turns the shape [a, b, c] into [b, c, a].
  static absl::StatusOr<Permutation> ComesFrom(DimSpan sources);
  // Axis i goes to axis `destinations[i]` of the result. GoesTo({1, 2, 0})
  // turns [a, b, c] into [c, a, b].
  static absl::StatusOr<Permutation> GoesTo(DimSpan destinations);

  int rank() const { return static_cast<int>(sources_.size()); }
  const Dims& sources() const { return sources_; }
  Dims destinations() const { return Inverse().sources_; }
  bool IsIdentity() const { return *this == Identity(rank()); }

  Permutation Inverse() const;
  // This one first, then `next`.
  Permutation Then(const Permutation& next) const;

  // Reorders a list that has an entry for each axis.
  template <typename List>
  List Apply(const List& list) const {
    List result = list;
    for (int i = 0; i < rank(); ++i) result[i] = list[sources_[i]];
    return result;
  }

  bool operator==(const Permutation&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const Permutation& permutation) {
    return H::combine(std::move(hash), permutation.sources_);
  }

 private:
  explicit Permutation(Dims sources) : sources_(std::move(sources)) {}

  Dims sources_;
};

}  // namespace tilewright
