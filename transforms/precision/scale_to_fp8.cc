#include "transforms/precision/scale_to_fp8.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "ir/compose.h"
#include "transforms/precision/retype.h"
#include "transforms/precision/selection.h"
#include "transforms/products.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

constexpr double kLeastScale = 0x1p-32;
constexpr double kGreatestScale = 0x1p31;
// Half of f16's range, which leaves room for the rounding of partials.
constexpr int kSumExponent = 15;

// How a factor is stored: in this type, with no magnitude over 2^exponent.
struct Format {
  DType type;
  int exponent;
};

// Shares the room of a sum between its factors. Where their types differ, the
// one with less range below gets more.
std::array<Format, 2> FormatsFor(DType a, DType b, int64_t terms) {
  auto top = [](DType type) {
    return std::ilogb(Scalar::Highest(type).ToDouble());
  };
  const int room = kSumExponent - std::bit_width<uint64_t>(terms - 1);
  const int first = std::min(top(a), (room + top(b) - top(a)) / 2);
  const int second = std::min(top(b), room - first);
  return {{{a, std::min(top(a), room - second)}, {b, second}}};
}

// Multiplies f16 values by a power of two, in f16 if that holds it.
Value Times(Value x, double power) {
  const bool is_held =
      Scalar::FromDouble(DType::kF16, power).ToDouble() == power;
  return (is_held ? x : Cast(x, DType::kF32)) * power;
}

class Scaler {
 public:
  Scaler(const Graph& graph, Fp8Types types, const Fp8Scope& scope)
      : graph_(graph), types_(types), scope_(scope) {
    const IdVector<OpId, size_t> ordinals = ProductOrdinals(graph);
    for (const Op& op : graph.ops()) {
      if (!IsProduct(op) || op.origin.role == OpRole::kGradient) continue;
      for (const size_t i : {0, 1}) {
        const ValueId source = SourceOf(op.operands[i]);
        forward_.insert(source);
        const std::optional<double> peak =
            scope.peak_of(op.origin.node, 2 * ordinals[op.id] + i);
        if (peak && ConstantOf(source) == nullptr)
          known_peaks_[source] = std::max(known_peaks_[source], *peak);
      }
    }
  }

  std::optional<Values> Rewrite(const Op& op, Rewriter& rewriter) {
    auto is_packed = [&](size_t i) {
      return graph_.producer(SourceOf(op.operands[i])).Is<op::Unpack>();
    };
    if (!IsProduct(op) || graph_.type(op.operands[0]).dtype != DType::kF16 ||
        !scope_.applies(op.origin.node) || is_packed(0) || is_packed(1))
      return std::nullopt;
    Builder& builder = rewriter.builder();
    const ValueId a = op.operands[0];
    const ValueId b = op.operands[1];
    const auto [for_a, for_b] =
        FormatsFor(TypeFor(a), TypeFor(b), TermsOf(graph_, op));
    const Values factors = {Quantised(a, for_a, rewriter),
                            Quantised(b, for_b, rewriter)};
    const Value product = builder.Add(WithEpilogue(op, {}), factors);
    Values args = rewriter.OperandsOf(op);
    args.erase(args.begin());
    if (IsKnown(a) && IsKnown(b)) {
      args[0] =
          Cast(Times(product, KnownScale(a, for_a) * KnownScale(b, for_b)),
               DType::kF16);
    } else {
      const Value scale_a = ScaleOf(a, for_a, rewriter);
      const Value scale = scale_a * ScaleOf(b, for_b, rewriter);
      args[0] = Cast(Cast(product, DType::kF32) * scale, DType::kF16);
    }
    return Values{builder.Add(op::Map{EpilogueOrIdentity(graph_, op)}, args)};
  }

 private:
  // The tensor in memory that holds all of a value's elements.
  ValueId SourceOf(ValueId id) const {
    const Op& op = graph_.producer(id);
    return OnlySelects(op) ? SourceOf(op.operands[0]) : id;
  }

  const op::Constant* ConstantOf(ValueId id) const {
    return graph_.producer(SourceOf(id)).As<op::Constant>();
  }

  // A factor that no forward product takes is a gradient.
  DType TypeFor(ValueId id) const {
    return forward_.contains(SourceOf(id)) || ConstantOf(id) != nullptr
               ? types_.forward
               : types_.gradients;
  }

  bool IsKnown(ValueId id) const {
    return ConstantOf(id) != nullptr || known_peaks_.contains(SourceOf(id));
  }

  double KnownScale(ValueId id, Format format) {
    const auto [entry, is_new] = known_peaks_.try_emplace(SourceOf(id));
    if (is_new) entry->second = LargestFinite(ConstantOf(id)->value);
    return std::clamp(
        std::exp2(std::ceil(std::log2(entry->second)) - format.exponent),
        kLeastScale, kGreatestScale);
  }

  // An f32 scalar. Each call has its own arithmetic, to fuse with its user.
  Value ScaleOf(ValueId id, Format format, Rewriter& rewriter) {
    if (IsKnown(id)) {
      return Full(rewriter.builder(),
                  Scalar::FromDouble(DType::kF32, KnownScale(id, format)));
    }
    Value& peak = peaks_[SourceOf(id)];
    if (peak == Value()) {
      const Value x = rewriter[SourceOf(id)];
      peak = Reshape(Reduce(Fn::kMax, Abs(x), Range(0, x.rank())), {});
    }
    // A fraction that is not zero carries into the exponent. An infinite
    // element becomes fp8's NaN whatever the scale, so loss scaling sees it.
    constexpr double kFractionBits = 0x007fffff;
    constexpr double kExponentBits = 0x7f800000;
    const Value bits = Bitcast(Cast(peak, DType::kF32), DType::kU32);
    const Value power =
        Bitcast((bits + kFractionBits) & kExponentBits, DType::kF32);
    return Min(Max(power * std::exp2(-format.exponent), kLeastScale),
               kGreatestScale);
  }

  Value Quantised(ValueId id, Format format, Rewriter& rewriter) {
    Value& quantised = quantised_[{id, format.type, format.exponent}];
    if (quantised != Value()) return quantised;
    Builder& builder = rewriter.builder();
    const Op& op = graph_.producer(id);
    if (const auto* constant = op.As<op::Constant>()) {
      quantised = builder.Constant(
          Converted(constant->value, format.type, 1 / KnownScale(id, format)));
    } else if (OnlySelects(op) &&
               (!TakesPart(op) || ConstantOf(id) != nullptr)) {
      const Values results = builder.AddMulti(
          op.attrs, {Quantised(op.operands[0], format, rewriter)});
      quantised =
          builder.ok()
              ? results[std::ranges::find(op.results, id) - op.results.begin()]
              : rewriter[id];
    } else if (IsKnown(id)) {
      const double top = Scalar::Highest(format.type).ToDouble();
      const Value scaled = Times(rewriter[id], 1 / KnownScale(id, format));
      quantised = Cast(Min(Max(scaled, -top), top), format.type);
    } else {
      const Value inverse = 1 / ScaleOf(id, format, rewriter);
      quantised = Cast(Cast(rewriter[id], DType::kF32) * inverse, format.type);
    }
    return quantised;
  }

  const Graph& graph_;
  const Fp8Types types_;
  const Fp8Scope& scope_;
  std::set<ValueId> forward_;  // The sources of forward products' factors.
  // The largest magnitude of each source.
  std::map<ValueId, double> known_peaks_;
  std::map<ValueId, Value> peaks_;
  std::map<std::tuple<ValueId, DType, int>, Value> quantised_;
};

}  // namespace

absl::StatusOr<Graph> ScaleToFp8(const Graph& graph, Fp8Types types,
                                 const Fp8Scope& scope) {
  Scaler scaler(graph, types, scope);
  return RewriteAndRemoveDead(graph, [&](const Op& op, Rewriter& rewriter) {
    return scaler.Rewrite(op, rewriter);
  });
}

}  // namespace tilewright
