// Dropout, and the ops that draw random numbers. An element's number is a
// function of the node's key and the element's row-major index.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "absl/functional/function_ref.h"
#include "importer/ops/families.h"
#include "importer/ops/formulas.h"
#include "support/arithmetic.h"

namespace tilewright::importer {
namespace {

constexpr DType kBits = DType::kU64;

// Random bits of a shape whose axes before `split` are rows. One map adds the
// row and the column, so that no pass can keep a counter of the whole shape.
Value BitsOfGrid(Value key, const Dims& shape, int64_t split) {
  Builder& builder = key.builder();
  auto positions = [&](int64_t begin, int64_t end, int64_t stride) {
    Dims sizes(shape.size(), 1);
    std::copy(shape.begin() + begin, shape.begin() + end,
              sizes.begin() + begin);
    const Value line = Cast(Iota(builder, {Product(sizes)}, 0), kBits);
    return BroadcastTo(Reshape(line * static_cast<double>(stride), sizes),
                       shape);
  };
  const Value rows =
      positions(0, split, Product(DimSpan(shape).subspan(split)));
  const Value columns = positions(split, std::ssize(shape), 1);
  Expr expr;
  const int seed = expr.Arg(0, kBits);
  const int counter =
      expr.Add({Fn::kAdd, kBits, {expr.Arg(1, kBits), expr.Arg(2, kBits)}});
  expr.Add({Fn::kRandom, kBits, {seed, counter}});
  return builder.Add(op::Map{std::move(expr)},
                     {BroadcastTo(key, shape), rows, columns});
}

// Gives `convert`, an elementwise formula, of 64 random bits for each element.
Value Draw(Node& node, const Dims& shape,
           absl::FunctionRef<Value(Value)> convert) {
  if (const absl::Status status = CheckShape(shape); !status.ok()) {
    return node.builder().Fail(status);
  }
  Value key = node.frame().NextRandomKey();
  // A checkpoint holds only the session's seed, so training takes no other.
  if (node.has("seed") && !node.frame().is_training()) {
    const bool is_whole = node.source().op->name == "Dropout";
    const Scalar seed{kBits, is_whole
                                 ? static_cast<uint64_t>(node.Int("seed"))
                                 : std::bit_cast<uint64_t>(node.Float("seed"))};
    key = Apply(Fn::kRandom, {key, Full(node.builder(), seed)});
  }
  const int64_t count = Product(shape);
  auto longer_side = [&](int64_t split) {
    return std::max(Product(DimSpan(shape).first(split)),
                    Product(DimSpan(shape).subspan(split)));
  };
  const int64_t split =
      std::ranges::min(Range(0, std::ssize(shape) + 1), {}, longer_side);
  constexpr int64_t kShortLine = 1024;
  if (longer_side(split) <= std::max(kShortLine, count / 16) || count == 0) {
    return convert(BitsOfGrid(key, shape, split));
  }
  // One axis is nearly the whole tensor, so it is folded into rows.
  const int64_t rows = CeilDiv(count, kShortLine);
  const Value grid = convert(BitsOfGrid(key, {rows, kShortLine}, 1));
  return Reshape(Slice(Reshape(grid, {rows * kShortLine}), 0, 0, count), shape);
}

// Uniform in [0, 1), from as many leading bits as f32 or f64 holds exactly, and
// at most `most`.
Value Fraction(Value bits, DType type, int most = 64) {
  const int digits = std::min(most, type == DType::kF64 ? 53 : 24);
  return Cast(Apply(Fn::kShr, {bits, Like(bits, 64 - digits)}), type) *
         std::ldexp(1.0, -digits);
}

Value Uniform(Node& node, const Dims& shape, DType type) {
  const double low = node.Float("low");
  const double high = node.Float("high");
  // More digits than the type holds could round up to `high`.
  const int digits = type == DType::kF16 ? 11 : type == DType::kBF16 ? 8 : 64;
  return Draw(node, shape, [&](Value bits) {
    return Cast(Fraction(bits, WideType(type), digits) * (high - low) + low,
                type);
  });
}

// Box and Muller's transform, of the two halves of the bits.
Value Normal(Node& node, const Dims& shape, DType type) {
  const double mean = node.Float("mean");
  const double scale = node.Float("scale");
  return Draw(node, shape, [&](Value bits) {
    const Value high = Fraction(bits, WideType(type), 32);
    const Value low =
        Fraction(Apply(Fn::kShl, {bits, Like(bits, 32)}), WideType(type), 32);
    const Value radius = Sqrt(-2 * Log(1 - high));
    const Value cosine = Apply(Fn::kCos, {low * (2 * std::numbers::pi)});
    return Cast(radius * cosine * scale + mean, type);
  });
}

using Distribution = Value (*)(Node&, const Dims&, DType);

template <Distribution kDistribution>
Value OfShape(Node& node) {
  node.Ignore({"seed"});
  return kDistribution(node, node.Ints("shape"),
                       node.Type("dtype", DType::kF32));
}

template <Distribution kDistribution>
Value LikeInput(Node& node) {
  node.Ignore({"seed"});
  const Value x = node.input(0);
  return kDistribution(node, x.shape(), node.Type("dtype", x.dtype()));
}

Value Bernoulli(Node& node, const Dims& shape, DType type) {
  const Value chance = Widen(node.input(0));
  const Value drawn = Draw(
      node, shape, [&](Value bits) { return Fraction(bits, chance.dtype()); });
  return Cast(Less(drawn, chance), type);
}

// Each row holds the logarithms of its classes' weights. A sample is the number
// of classes whose running sum a uniform draw has passed.
Value Multinomial(Node& node) {
  node.Ignore({"seed"});
  const Value x = Widen(node.input(0));
  const DType type = node.Type("dtype", DType::kI32);
  const int64_t samples = node.Int("sample_size");
  if (!node.CheckRank(x, "the input", 2, 2) ||
      !node.Check(x.dim(1) > 0, "there are no classes")) {
    return x;
  }
  const Value weights = Exp(x - Reduce(Fn::kMax, x, {1}));
  const Value sums =
      Unsqueeze(node.builder().Add(op::Scan{Fn::kAdd, 1}, {weights}), 1);
  const Value drawn = Draw(node, {x.dim(0), samples, 1}, [&](Value bits) {
    return Fraction(bits, x.dtype());
  });
  // The draw may round up to the total, past which are classes of no weight.
  const Value total = Slice(sums, 2, x.dim(1) - 1, 1);
  const Value passed = LessEqual(sums, drawn * total) & Less(sums, total);
  return Squeeze(Reduce(Fn::kAdd, Cast(passed, type), {2}), {2});
}

// The share of elements to drop, unless it is known to be none.
std::optional<Value> DropRatio(Node& node) {
  node.Ignore({"ratio", "seed"});
  const std::optional<bool> mode = node.frame().training_mode();
  if (!(mode ? *mode : node.has_input(2) && node.KnownInt(2) != 0)) {
    return std::nullopt;
  }
  const Value ratio =
      node.has_input(1) ? Widen(node.ScalarInput(1))
                        : Filled(node.builder(), DType::kF32,
                                 node.has("ratio") ? node.Float("ratio") : 0.5);
  const std::optional<Tensor> known = node.IfConstant(ratio);
  if (!known) return ratio;
  const double share = known->Get(0).ToDouble();
  node.Check(share >= 0 && share < 1, "the ratio is ", share,
             ", but must be 0 or more, and below 1");
  return share == 0 ? std::nullopt : std::optional(ratio);
}

Values Dropout(Node& node) {
  const Value x = node.input(0);
  const DType mask_type = node.version() < 10 ? x.dtype() : DType::kBool;
  const std::optional<Value> ratio = DropRatio(node);
  if (!ratio) return {x, Filled(node.builder(), mask_type, 1, x.shape())};
  // Comparing the bits themselves spares each element a conversion.
  const Value scaled = Cast(*ratio * std::ldexp(1.0, 32), kBits);
  const Value least = Apply(Fn::kShl, {scaled, Like(scaled, 32)});
  const Value kept =
      Draw(node, x.shape(), [&](Value bits) { return LessEqual(least, bits); });
  const Value wide = Widen(x);
  const Value y = wide * (1 / (1 - Cast(*ratio, wide.dtype())));
  return {Select(kept, Cast(y, x.dtype()), Like(x, 0)), Cast(kept, mask_type)};
}

constexpr OpEntry Random(std::string_view name,
                         decltype(OpEntry::import) import,
                         OpKind kind = OpKind::kPlain) {
  return {name, import, "[Seeded](models.md#random-numbers).", kind,
          /*draws=*/true};
}

constexpr auto kOps = std::to_array<OpEntry>({
    Random("Bernoulli", LikeInput<Bernoulli>),
    Random("Dropout", Dropout),
    Random("Multinomial", Multinomial),
    Random("RandomNormal", OfShape<Normal>),
    Random("RandomNormalLike", LikeInput<Normal>, OpKind::kReadsOnlyShapes),
    Random("RandomUniform", OfShape<Uniform>),
    Random("RandomUniformLike", LikeInput<Uniform>, OpKind::kReadsOnlyShapes),
});

}  // namespace

OpEntries RandomOps() { return kOps; }

}  // namespace tilewright::importer
