// Ops that order elements or choose among them.

#include <algorithm>
#include <cmath>
#include <map>

#include "backend/host/arithmetic.h"
#include "backend/host/kernels.h"

namespace tilewright::host {
namespace {

// A strict order with NaN last.
bool Before(Scalar a, Scalar b) {
  Poll();
  if (std::isnan(b.ToDouble())) return !std::isnan(a.ToDouble());
  return Apply(Fn::kLt, DType::kBool, a, b).bits != 0;
}

Tensor List(DimSpan values) {
  return Tensor::FromInts({DType::kI64, {std::ssize(values)}}, values);
}

// The slices of `x` at the given positions along `axis`.
Tensor Keep(const Tensor& x, int64_t axis, const Dims& positions) {
  TensorType type = x.type();
  type.shape[axis] = std::ssize(positions);
  Tensor out(type);
  const AroundAxis from(x.shape(), axis);
  int64_t next = 0;
  for (int64_t o = 0; o < from.outer; ++o) {
    for (const int64_t k : positions) {
      Poll();
      for (int64_t i = 0; i < from.inner; ++i) {
        out.Set(next++, x.Get(from.At(o, k, i)));
      }
    }
  }
  return out;
}

// Intersection over union of two boxes, each given as two opposite corners.
float Overlap(const float* a, const float* b) {
  float shared = 1;
  float area_a = 1;
  float area_b = 1;
  for (int d = 0; d < 2; ++d) {
    const auto [a_low, a_high] = std::minmax(a[d], a[d + 2]);
    const auto [b_low, b_high] = std::minmax(b[d], b[d + 2]);
    shared *= std::max(0.0F, std::min(a_high, b_high) - std::max(a_low, b_low));
    area_a *= a_high - a_low;
    area_b *= b_high - b_low;
  }
  return shared > 0 ? shared / (area_a + area_b - shared) : 0;
}

}  // namespace

Tensors Compute(const op::Sort& op, Operands in, const Dims& shape) {
  const AroundAxis x(shape, op.axis);
  Tensor values(in[0].type());
  Tensor positions({DType::kI64, shape});
  for (int64_t o = 0; o < x.outer; ++o) {
    for (int64_t i = 0; i < x.inner; ++i) {
      auto at = [&](int64_t k) { return in[0].Get(x.At(o, k, i)); };
      Dims order = Range(0, x.size);
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
        return op.descending ? Before(at(b), at(a)) : Before(at(a), at(b));
      });
      for (int64_t k = 0; k < x.size; ++k) {
        values.Set(x.At(o, k, i), at(order[k]));
        positions.Set(x.At(o, k, i), Scalar::FromInt(DType::kI64, order[k]));
      }
    }
  }
  return {values, positions};
}

Tensor Compute(const op::Compress& op, Operands in, const Dims&) {
  Dims kept;
  for (int64_t k = 0; k < in[1].elements(); ++k) {
    if (in[1].Get(k).bits != 0) kept.push_back(k);
  }
  return Keep(in[0], op.axis, kept);
}

Tensors Compute(const op::Unique& op, Operands in, const Dims& shape) {
  const AroundAxis x(shape, op.axis);
  auto slice_before = [&](int64_t a, int64_t b) {
    for (int64_t e = 0; e < x.outer * x.inner; ++e) {
      const Scalar from_a = in[0].Get(x.At(e / x.inner, a, e % x.inner));
      const Scalar from_b = in[0].Get(x.At(e / x.inner, b, e % x.inner));
      if (Before(from_a, from_b)) return true;
      if (Before(from_b, from_a)) return false;
    }
    return false;
  };
  // From where each distinct slice first stands, to its place in the result.
  std::map<int64_t, int64_t, decltype(slice_before)> places(slice_before);
  for (int64_t k = 0; k < x.size; ++k) places.emplace(k, places.size());
  Dims firsts(places.size());
  int64_t rank = 0;
  for (auto& [first, place] : places) {
    if (op.sorted) place = rank++;
    firsts[place] = first;
  }
  Dims inverse;
  Dims counts(firsts.size());
  for (int64_t k = 0; k < x.size; ++k)
    ++counts[inverse.emplace_back(places[k])];
  return {Keep(in[0], op.axis, firsts), List(firsts), List(inverse),
          List(counts)};
}

Tensor Compute(const op::NonMaxSuppression&, Operands in, const Dims&) {
  const AroundAxis all(in[1].shape(), 1);  // Batch, class, box.
  const int64_t most = in[2].Get(0).ToInt();
  const float max_overlap = in[3].As<float>()[0];
  const float min_score = in[4].As<float>()[0];
  Dims rows;
  for (int64_t list = 0; list < all.outer * all.size; ++list) {
    const float* scores = in[1].As<float>().data() + list * all.inner;
    const float* boxes =
        in[0].As<float>().data() + list / all.size * all.inner * 4;
    Dims candidates;
    for (int64_t box = 0; box < all.inner; ++box) {
      if (scores[box] > min_score) candidates.push_back(box);
    }
    std::ranges::stable_sort(candidates, std::greater(),
                             [&](int64_t box) { return scores[box]; });
    Dims kept;
    for (const int64_t box : candidates) {
      Poll();
      if (std::ssize(kept) >= most) break;
      if (std::ranges::none_of(kept, [&](int64_t other) {
            return Overlap(boxes + box * 4, boxes + other * 4) > max_overlap;
          })) {
        kept.push_back(box);
        rows.insert(rows.end(), {list / all.size, list % all.size, box});
      }
    }
  }
  return List(rows).Reshaped({std::ssize(rows) / 3, 3});
}

}  // namespace tilewright::host
