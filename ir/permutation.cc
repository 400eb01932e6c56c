#include "ir/permutation.h"

#include <bitset>

#include "absl/log/check.h"

namespace tilewright {

Permutation Permutation::Identity(int rank) {
  CHECK_LE(rank, kMaxLoweredRank);
  return Permutation(Range(0, rank));
}

absl::StatusOr<Permutation> Permutation::ComesFrom(DimSpan sources) {
  if (sources.size() > kMaxLoweredRank) {
    return Invalid("a permutation of rank ", sources.size(),
                   " is over the limit of ", kMaxLoweredRank);
  }
  std::bitset<kMaxLoweredRank> seen;
  for (const int64_t axis : sources) {
    const bool in_range = axis >= 0 && axis < std::ssize(sources);
    if (!in_range || seen[axis]) {
      return Invalid(ToString(sources), " is not a permutation: axis ", axis,
                     in_range ? " appears twice" : " is out of range");
    }
    seen[axis] = true;
  }
  return Permutation(Dims(sources.begin(), sources.end()));
}

absl::StatusOr<Permutation> Permutation::GoesTo(DimSpan destinations) {
  ABSL_ASSIGN_OR_RETURN(const Permutation back, ComesFrom(destinations));
  return back.Inverse();
}

Permutation Permutation::Inverse() const {
  Dims inverse(rank());
  for (int i = 0; i < rank(); ++i) inverse[sources_[i]] = i;
  return Permutation(std::move(inverse));
}

Permutation Permutation::Then(const Permutation& next) const {
  CHECK_EQ(rank(), next.rank());
  return Permutation(next.Apply(sources_));
}

}  // namespace tilewright
