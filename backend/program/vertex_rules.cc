#include "backend/program/vertex_rules.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "backend/machine/matrix_use.h"
#include "backend/target.h"
#include "ir/vertex_registry.h"

namespace tilewright {
namespace {

using Types = absl::Span<const TensorType>;

// Whether the two are computed in the same kind of register.
bool AreAlike(DType a, DType b) {
  return a == b || (IsFloat(a) == IsFloat(b) && a != DType::kF64 &&
                    b != DType::kF64 && a != DType::kU64 && b != DType::kU64);
}

bool Combines(Fn fn) {
  return fn == Fn::kAdd || fn == Fn::kMul || fn == Fn::kMax || fn == Fn::kMin;
}

bool RepeatsTo(const Dims& from, const Dims& to) {
  return std::ranges::equal(
      from, to, [](int64_t a, int64_t b) { return a == b || a == 1; });
}

// Whether `windows` windows of `taps` lie within `size` elements.
bool WindowsFit(int64_t windows, int64_t taps, int64_t stride, int64_t dilation,
                int64_t size) {
  if (std::min({taps, stride, dilation}) < 1 ||
      std::max(stride, dilation) > kMaxElements ||
      taps - 1 > (size - 1) / dilation)
    return false;
  return windows - 1 <= (size - 1 - (taps - 1) * dilation) / stride;
}

// `sums` is the type of what an epilogue follows.
bool Computes(const Expr& expr, std::optional<DType> sums, Types inputs,
              const TensorType& output) {
  std::vector<DType> args;
  if (sums) args.push_back(*sums);
  for (const Instruction& step : expr.code) {
    if (sums && step.fn == Fn::kArg && step.immediate == 0) args[0] = step.type;
    for (const int operand : step.operands) {
      if (operand < 0 || operand >= std::ssize(expr.code)) return false;
    }
  }
  for (const TensorType& input : inputs) {
    if (input.elements() > 1 && !RepeatsTo(input.shape, output.shape))
      return false;
    args.push_back(input.dtype);
  }
  return expr.Verify(args).ok() && expr.type() == output.dtype &&
         (!sums || AreAlike(*sums, args[0]));
}

// Whether `rows` holds a row of `table` for each of `indices`.
bool AreRows(const TensorType& table, int64_t all_rows,
             const TensorType& indices, DType dtype, DimSpan rows) {
  return all_rows >= 1 && table.rank() == 3 && indices.rank() == 2 &&
         indices.dtype == DType::kI64 && indices.shape[0] == table.shape[0] &&
         dtype == table.dtype &&
         rows == Join({indices.shape, {table.shape[2]}});
}

// The vertex stays within the blocks of `grouped`, whatever their sizes.
bool Unpacks(const Unpacking& how, const TensorType& codes, Types grouped) {
  return how.Verify(codes.rank()).ok() && codes.dtype == how.from &&
         std::ranges::equal(grouped, how.operands(),
                            [&](const TensorType& one, const PerGroup& own) {
                              return one.dtype == own.type &&
                                     one.rank() == codes.rank();
                            });
}

struct Rules {
  bool operator()(const vertex::Map& map) const {
    return Computes(map.expr, std::nullopt, in, out);
  }

  bool operator()(const vertex::Iota&) const {
    return in.empty() && out.dtype == DType::kI64 && out.rank() == 1;
  }

  bool operator()(const vertex::Reduce& reduce) const {
    if (in.empty() || !RepeatsTo(out.shape, in[0].shape)) return false;
    if (reduce.fn == Fn::kOr)
      return in[0].dtype == out.dtype && reduce.epilogue.code.size() <= 1 &&
             reduce.prologue.empty();
    if (const Expr& first = reduce.prologue; !first.empty()) {
      return Combines(reduce.fn) && !first.Uses(Fn::kStochasticCast) &&
             Computes(first, std::nullopt, in, {first.type(), in[0].shape}) &&
             Computes(reduce.epilogue, first.type(), {}, out);
    }
    return Combines(reduce.fn) &&
           Computes(reduce.epilogue, in[0].dtype, in.subspan(1), out);
  }

  bool operator()(const vertex::Window& window) const {
    const auto& [fn, sizes, strides, dilations] = window;
    if (in.size() != 1 || !Combines(fn) || !AreAlike(in[0].dtype, out.dtype))
      return false;
    for (const Dims* list : {&sizes, &strides, &dilations, &in[0].shape}) {
      if (list->size() != out.shape.size()) return false;
    }
    return std::ranges::all_of(Range(0, out.rank()), [&](int64_t i) {
      return WindowsFit(out.shape[i], sizes[i], strides[i], dilations[i],
                        in[0].shape[i]);
    });
  }

  bool operator()(const vertex::Scan& scan) const {
    return in.size() == 1 && Combines(scan.fn) && KeepsLines(scan.axis);
  }

  bool operator()(const vertex::Sort& sort) const {
    return in.size() == 2 && KeepsLines(sort.axis) &&
           in[1] == TensorType{DType::kI64, out.shape} && outputs[1] == in[1];
  }

  bool operator()(const vertex::Conv& conv) const {
    const size_t axes = conv.strides.size();
    const Unpackings& unpack = conv.unpack;
    if (in.size() < 2 + unpack.count() || conv.dilations.size() != axes)
      return false;
    for (const size_t i : {0, 1}) {
      const std::optional<Unpacking>& how = unpack[i];
      if (how && !Unpacks(*how, in[i], unpack.GroupedIn(in, i))) return false;
    }
    const DType input = unpack.TypeOf(0, in[0].dtype);
    const DType weights = unpack.TypeOf(1, in[1].dtype);
    if (input == DType::kI32 &&
        unpack.input.has_value() != unpack.weights.has_value())
      return false;
    if (unpack != Unpackings() && input != weights) return false;
    const Dims& x = in[0].shape;
    const Dims& w = in[1].shape;
    const Dims& y = out.shape;
    if (x.size() != axes + 3 || w.size() != axes + 3 || y.size() != axes + 4)
      return false;
    for (size_t i = 0; i < axes; ++i) {
      if (!WindowsFit(y[i + 2], w[i], conv.strides[i], conv.dilations[i],
                      x[i + 1]))
        return false;
    }
    auto has_mode = [&](DType type) {
      return MatrixUseOf(target, type, conv.partials, unpack).mode != nullptr;
    };
    return y[0] == 1 && y[1] == x[0] && x[axes + 1] == w[axes] &&
           y[axes + 2] == w[axes] && x[axes + 2] == w[axes + 1] &&
           y[axes + 3] == w[axes + 2] && AreAlike(input, weights) &&
           AreAlike(input, conv.partials) &&
           (!conv.accumulate || AreAlike(input, out.dtype)) &&
           (conv.method != ConvMethod::kMatrix ||
            (has_mode(input) && has_mode(weights))) &&
           conv.passes >= 0 && conv.passes <= kExactPasses &&
           (conv.passes == 0 ||
            (conv.method == ConvMethod::kMatrix && HasPasses(target) &&
             IsFloat(input) && BitsOf(input) <= 16)) &&
           conv.merged_groups >= 1 && conv.merged_groups <= kMaxTiles &&
           Computes(conv.epilogue, input, unpack.EpilogueIn(in), out);
  }
  bool operator()(const vertex::Pack& pack) const {
    if (in.size() != 1 || pack.axis < 0 || pack.axis >= out.rank())
      return false;
    Dims groups(out.rank(), 1);
    groups[pack.axis] = kBlockFloatGroup;
    return AreAlike(in[0].dtype, DType::kF32) && in[0].shape == out.shape &&
           (out.dtype == DType::kI8 || out.dtype == DType::kI4) &&
           outputs[1] ==
               TensorType{DType::kF8E8M0, GroupedShape(out.shape, groups)};
  }
  bool operator()(const vertex::Unpack& unpack) const {
    return !in.empty() && Unpacks(unpack.how, in[0], in.subspan(1)) &&
           out == TensorType{unpack.how.to, in[0].shape};
  }

  bool operator()(const vertex::Gather& gather) const {
    return in.size() == 2 && out.rank() == 4 && out.shape[0] == 1 &&
           AreRows(in[0], gather.rows, in[1], out.dtype,
                   DimSpan(out.shape).subspan(1));
  }

  bool operator()(const vertex::Scatter& scatter) const {
    return in.size() == 2 && Combines(scatter.fn.value_or(Fn::kAdd)) &&
           AreRows(out, scatter.rows, in[0], in[1].dtype, in[1].shape);
  }

  bool operator()(const vertex::Custom&) const {
    auto holds_rows = [&](const TensorType& block) {
      return block.rank() == 2 && block.shape[0] == out.shape[0] &&
             IsFloat(block.dtype) && AreAlike(block.dtype, DType::kF32);
    };
    return !in.empty() && holds_rows(out) &&
           std::ranges::all_of(in, holds_rows);
  }

  bool KeepsLines(int64_t axis) const {
    return axis >= 0 && axis < out.rank() && in[0].shape == out.shape &&
           AreAlike(in[0].dtype, out.dtype);
  }

  const Target& target;
  Types in;
  Types outputs;
  const TensorType& out = outputs[0];
};

}  // namespace

absl::Status CheckVertex(const Vertex& vertex, const Target& target,
                         Types inputs, Types outputs) {
  if (const auto* custom = std::get_if<vertex::Custom>(&vertex))
    ABSL_RETURN_IF_ERROR(FindVertex(custom->name).status());
  size_t results = std::holds_alternative<vertex::Sort>(vertex) ||
                           std::holds_alternative<vertex::Pack>(vertex)
                       ? 2
                       : 1;
  if (const auto* conv = std::get_if<vertex::Conv>(&vertex)) {
    if (outputs.size() > 1 &&
        outputs[1] == TensorType{conv->partials, outputs[0].shape})
      ++results;
    if (conv->unpack.input && outputs.size() > results) ++results;
  }
  if (outputs.size() == results &&
      std::visit(Rules{target, inputs, outputs}, vertex))
    return absl::OkStatus();
  return Invalid("the vertex can't make (", absl::StrJoin(outputs, ", "),
                 ") from (", absl::StrJoin(inputs, ", "), ")");
}

}  // namespace tilewright
