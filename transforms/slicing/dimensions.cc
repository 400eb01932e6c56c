#include "transforms/slicing/dimensions.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/compose.h"
#include "ir/footprint.h"
#include "support/arithmetic.h"
#include "transforms/products.h"

namespace tilewright::slicing {
namespace {

Use Along(int64_t axis, int64_t unit = 1) {
  return {.kind = Use::kSliced, .axis = axis, .scale = unit, .span = unit};
}

Use Filled(Use use, Scalar fill, int64_t begin, int64_t end) {
  use.fill = fill;
  use.begin = begin;
  use.end = end;
  return use;
}

Dims With(Dims dims, int64_t axis, int64_t value) {
  dims[axis] = value;
  return dims;
}

// Position i reads `span` from offset + i * scale on, of an operand that has
// been dilated. Slices then start at every `unit`th position, so that all of
// them meet the dilation in one phase.
class Dilated {
 public:
  Dilated(int64_t scale, int64_t offset, int64_t span, int64_t dilation)
      : scale_(scale), offset_(offset), span_(span), dilation_(dilation) {}

  int64_t unit() const { return dilation_ / std::gcd(dilation_, scale_); }
  Use UseOf(int64_t axis) const {
    return {.kind = Use::kSliced,
            .axis = axis,
            .scale = scale_ * unit() / dilation_,
            .offset = FloorDiv(offset_, dilation_),
            .span = CeilDiv(skipped() + Length(1), dilation_)};
  }
  // Of the dilated slice, so many positions come first and are not read.
  int64_t skipped() const {
    return offset_ - FloorDiv(offset_, dilation_) * dilation_;
  }
  int64_t Length(int64_t units) const {
    return (units * unit() - 1) * scale_ + span_;
  }

 private:
  int64_t scale_;
  int64_t offset_;
  int64_t span_;
  int64_t dilation_;
};

// Makes each position of a dimension stand for `factor` of them.
void Coarsen(Dimension& dimension, int64_t factor) {
  if (factor == 1) return;
  dimension.extent = dimension.must_divide && dimension.extent % factor != 0
                         ? 1
                         : CeilDiv(dimension.extent, factor);
  if (dimension.kind == Dimension::kParallel) dimension.unit *= factor;
  for (Use& use : dimension.uses) {
    use.span += (factor - 1) * use.scale;
    use.scale *= factor;
  }
  dimension.build = [factor, build = std::move(dimension.build)](Values in,
                                                                 Part part) {
    part.first *= factor;
    part.step *= factor;
    part.size *= factor;
    return build(std::move(in), part);
  };
}

DType BareTypeOf(const Graph& graph, const Op& op) {
  const DType first = graph.type(op.operands[0]).dtype;
  const auto* reduce = op.As<op::Reduce>();
  if (reduce == nullptr) return ProductType(FactorTypeOf(graph, op));
  return reduce->prologue.empty() ? first : reduce->prologue.type();
}

// A stochastic cast draws by an element's row-major index. Adding `skipped`
// steps of SplitMix64 to its key gives a slice the draws of the whole.
Value MapFromElement(const Expr& expr, Values operands, Value skipped) {
  constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;
  Builder& builder = skipped.builder();
  const Value shift = Bitcast(skipped, DType::kU64) *
                      Full(builder, Scalar{DType::kU64, kGamma});
  Expr shifted;
  std::vector<int> positions;
  for (Instruction step : expr.code) {
    for (int i = 0; i < Info(step.fn).operands; ++i)
      step.operands[i] = positions[step.operands[i]];
    if (step.fn == Fn::kStochasticCast) {
      const int by =
          shifted.Arg(static_cast<int>(operands.size()), DType::kU64);
      step.operands[1] =
          shifted.Add({Fn::kAdd, DType::kU64, {step.operands[1], by}});
    }
    positions.push_back(shifted.Add(step));
  }
  operands.push_back(BroadcastTo(shift, operands[0].shape()));
  return builder.Add(op::Map{shifted.Extract(positions.back())}, operands);
}

class Rules {
 public:
  Rules(const Graph& graph, const Op& op)
      : graph_(graph),
        op_(op),
        result_(op.results.empty() ? Dims() : graph.type(op.results[0]).shape),
        rank_(std::ssize(result_)) {}

  std::vector<Dimension> Find() && {
    std::visit([&](const auto& attrs) { Add(attrs); }, op_.attrs);
    std::erase_if(found_, [](const Dimension& one) { return one.extent < 2; });
    return std::move(found_);
  }

 private:
  using Build = decltype(Dimension::build);

  const Dims& shape(size_t operand) const {
    return graph_.type(op_.operands[operand]).shape;
  }
  Scalar zero(size_t operand) const {
    return Scalar::FromInt(graph_.type(op_.operands[operand]).dtype, 0);
  }
  Use Zeroed(size_t operand, int64_t axis) const {
    return Filled(Along(axis), zero(operand), 0, shape(operand)[axis]);
  }

  // Adds the op with the attributes that `attrs_for` gives for a size.
  template <typename AttrsFor>
  static Build Sized(const AttrsFor& attrs_for) {
    return [attrs_for](const Values& in, const Part& part) {
      return part.trip.builder().AddMulti(attrs_for(part.size), in);
    };
  }
  Build Same() const {
    return Sized([&op = op_](int64_t) { return op.attrs; });
  }

  // Operands past `uses` are sliced like the result.
  void Parallel(int64_t axis, std::vector<Use> uses, Build build,
                int64_t unit = 1) {
    uses.resize(op_.operands.size(), Along(axis, unit));
    found_.push_back({.extent = CeilDiv(result_[axis], unit),
                      .axis = axis,
                      .unit = unit,
                      .uses = std::move(uses),
                      .build = std::move(build)});
  }
  void ParallelBut(DimSpan axes) {
    for (int64_t axis = 0; axis < rank_; ++axis) {
      if (!absl::c_linear_search(axes, axis)) Parallel(axis, {}, Same());
    }
  }
  void Summed(int64_t extent, std::vector<Use> uses, Build build) {
    uses.resize(op_.operands.size(), {Use::kAfter});
    found_.push_back({.kind = Dimension::kSummed,
                      .extent = extent,
                      .uses = std::move(uses),
                      .build = std::move(build)});
  }
  void Updated(int64_t extent, std::vector<Use> uses, Build build) {
    uses.resize(op_.operands.size());
    found_.push_back({.kind = Dimension::kUpdated,
                      .extent = extent,
                      .uses = std::move(uses),
                      .build = std::move(build)});
  }
  Build BareProduct() const {
    return Sized([&op = op_](int64_t) { return WithEpilogue(op, {}); });
  }

  // Says what each dimension so far needs of the scales or zero points in
  // `operand`, given what it needs of their `codes`. Slices hold whole groups.
  void AddGroups(size_t codes, size_t operand, const PerGroup& how) {
    for (Dimension& dimension : found_) {
      const Use& own = dimension.uses[codes];
      if (own.kind != Use::kSliced || how.groups[own.axis] == kWholeAxis) {
        dimension.uses[operand] = {};
        continue;
      }
      const int64_t group = how.groups[own.axis];
      Coarsen(dimension, group / std::gcd(group, own.scale));
      Use use = own;
      use.scale /= group;
      use.span /= group;
      use.end = CeilDiv(use.end, group);
      if (use.fill) use.fill = Scalar{how.type};
      dimension.uses[operand] = use;
    }
  }

  void AddUnpackings(const Unpackings& unpack) {
    for (Dimension& dimension : found_) {
      for (const size_t i : {0, 1}) {
        const std::optional<Unpacking>& how = unpack[i];
        std::optional<Scalar>& fill = dimension.uses[i].fill;
        if (!how || !fill) continue;
        fill = how->zero_code();
        // Past the end, no code stands for zero if the zero points vary.
        dimension.must_divide |=
            how->zeros && dimension.kind == Dimension::kSummed;
      }
    }
    size_t next = op_.operands.size() - unpack.count();
    for (const size_t i : {0, 1}) {
      const std::optional<Unpacking>& how = unpack[i];
      if (!how) continue;
      for (const PerGroup& operand : how->operands())
        AddGroups(i, next++, operand);
    }
  }

  void Add(const auto&) {}

  void Add(const op::Iota&) {
    Parallel(0, {}, [](const Values&, const Part& part) {
      return Values{Iota(part.trip.builder(), {part.size}, 0) + part.Start()};
    });
  }

  void Add(const op::Map& map) {
    if (!map.expr.Uses(Fn::kStochasticCast)) return ParallelBut({});
    for (int64_t axis = 0; axis < rank_; ++axis) {
      const auto inner = static_cast<double>(RowMajorStrides(result_)[axis]);
      Parallel(axis, {}, [&map, inner](const Values& in, const Part& part) {
        return Values{MapFromElement(map.expr, in, part.Start() * inner)};
      });
      if (result_[axis] > 1) break;
    }
  }

  void Add(const op::Reduce& reduce) {
    ParallelBut(reduce.axes);
    const DType bare = BareTypeOf(graph_, op_);
    const DType wide = TermTypeOf(graph_, op_).dtype;
    for (const int64_t axis : reduce.axes) {
      const int64_t extent = shape(0)[axis];
      Summed(
          extent, std::vector(op_.operands.size(), Along(axis)),
          [=, &reduce](Values in, const Part& part) {
            Builder& builder = part.trip.builder();
            Expr before = reduce.prologue.empty() ? Expr::Identity(bare)
                                                  : reduce.prologue;
            int last = static_cast<int>(before.code.size()) - 1;
            if (wide != bare) last = before.Add({Fn::kCast, wide, {last}});
            if (!part.StaysIn(0, extent)) {
              const Dims shape = in[0].shape();
              const Value yes =
                  Full(builder, Scalar::FromInt(DType::kBool, 1),
                       With(Dims(shape.size(), 1), axis, part.size));
              last = before.Add(
                  {Fn::kSelect,
                   wide,
                   {before.Arg(static_cast<int>(in.size()), DType::kBool), last,
                    before.Const(IdentityOf(reduce.fn, wide))}});
              in.push_back(BroadcastTo(
                  Masked(yes, axis, part, 0, extent, {DType::kBool}), shape));
            }
            before = before.Extract(last);
            if (in.size() == 1 && before == Expr::Identity(wide)) before = {};
            return builder.AddMulti(op::Reduce{reduce.fn, reduce.axes, before},
                                    in);
          });
    }
  }

  void Add(const op::Window& window) {
    for (int64_t axis = 0; axis < rank_; ++axis) {
      Use use = Along(axis, window.strides[axis]);
      use.span = (window.sizes[axis] - 1) * window.dilations[axis] + 1;
      Parallel(axis, {use}, Same());
    }
  }

  void Add(const op::Scan& scan) { ParallelBut({scan.axis}); }
  void Add(const op::Sort& sort) { ParallelBut({sort.axis}); }
  void Add(const op::Custom&) { ParallelBut({rank_ - 1}); }
  void Add(const op::AllToAll&) { ParallelBut({0}); }
  void Add(const op::Reverse& reverse) { ParallelBut(reverse.axes); }

  void Add(const op::Pack& pack) {
    for (int64_t axis = 0; axis < rank_; ++axis) {
      if (pack.scales.groups[axis] == 1) Parallel(axis, {}, Same());
    }
  }

  void Add(const op::Unpack& unpack) {
    ParallelBut({});
    size_t next = 1;
    for (const PerGroup& operand : unpack.how.operands())
      AddGroups(0, next++, operand);
  }

  void Add(const op::Matmul& matmul) {
    Parallel(0, {}, Same());
    Parallel(1, {Along(1), {}}, Same());
    Parallel(2, {{}, Along(2)}, Same());
    Summed(shape(0)[2], {Zeroed(0, 2), Zeroed(1, 1)}, BareProduct());
    AddUnpackings(matmul.unpack);
  }

  void Add(const op::Attend&) {
    const int64_t group = result_[2] / shape(1)[2];
    Parallel(2, {Along(2, group), Along(2), Along(2), {}, {}}, Same(), group);
  }

  void Add(const op::Conv& conv) {
    Parallel(0, {Along(0), {}}, Same());
    if (conv.groups > 1) {
      const int64_t out = result_[1] / conv.groups;
      Parallel(1, {Along(1, shape(1)[1]), Along(0, out)},
               Sized([&conv](int64_t groups) {
                 return op::Conv{groups, conv.axes, conv.epilogue, conv.unpack};
               }),
               out);
    } else {
      Parallel(1, {{}, Along(0)}, Same());
      Summed(shape(0)[1], {Zeroed(0, 1), Zeroed(1, 1)}, BareProduct());
    }
    for (size_t i = 0; i < conv.axes.size(); ++i) AddField(conv, i);
    AddUnpackings(conv.unpack);
  }

  // A spatial axis is cut along the result, with halos, or along the kernel.
  void AddField(const op::Conv& conv, size_t i) {
    const ConvAxis& whole = conv.axes[i];
    const auto axis = static_cast<int64_t>(i) + 2;
    if (whole.input.flip || whole.output.pad_low + whole.output.pad_high > 0)
      return;
    const int64_t dilation = whole.input.dilation;
    const int64_t stride = whole.output.stride;
    const int64_t offset = whole.output.truncate_low - whole.input.pad_low +
                           whole.input.truncate_low * dilation;
    auto kept = [&](size_t operand, Use use, const ConvOperandAxis& how) {
      return Filled(use, zero(operand), how.truncate_low,
                    shape(operand)[axis] - how.truncate_high);
    };
    auto build = [=](op::Conv own, const Dilated& input,
                     ConvOperandAxis kernel) -> Build {
      return [=](const Values& in, const Part& part) mutable {
        own.axes[i] = {{.dilation = dilation, .pad_high = dilation - 1},
                       kernel,
                       {input.skipped(),
                        in[0].dim(axis) * dilation - input.skipped() -
                            input.Length(part.size),
                        stride}};
        return part.trip.builder().AddMulti(own, in);
      };
    };
    const Dilated halo(stride, offset,
                       whole.kernel.TransformedSize(shape(1)[axis]), dilation);
    Parallel(axis, {kept(0, halo.UseOf(axis), whole.input), {}},
             build(conv, halo, whole.kernel), halo.unit());
    if (whole.kernel.flip) return;
    const int64_t apart = whole.kernel.dilation;
    const Dilated taps(
        apart,
        offset + whole.kernel.pad_low - whole.kernel.truncate_low * apart,
        (result_[axis] - 1) * stride + 1, dilation);
    Summed(CeilDiv(shape(1)[axis], taps.unit()),
           {kept(0, taps.UseOf(axis), whole.input),
            kept(1, Along(axis, taps.unit()), whole.kernel)},
           build({conv.groups, conv.axes, {}, conv.unpack}, taps,
                 {.dilation = apart}));
  }

  // Only the outermost axis of a group cuts it into runs of elements.
  void Add(const op::Reshape&) {
    for (const ReshapeGroup& group : GroupAxes(shape(0), result_)) {
      const int64_t axis = group.to[0];
      const int64_t from = group.from[0];
      const int64_t blocks = std::gcd(result_[axis], shape(0)[from]);
      const int64_t unit = result_[axis] / blocks;
      Parallel(axis, {Along(from, shape(0)[from] / blocks)},
               Sized([=, result = result_](int64_t size) {
                 return op::Reshape{With(result, axis, size * unit)};
               }),
               unit);
    }
  }

  void Add(const op::Permute& permute) {
    for (int64_t axis = 0; axis < rank_; ++axis)
      Parallel(axis, {Along(permute.from.sources()[axis])}, Same());
  }

  void Add(const op::Slice& slice) {
    for (int64_t axis = 0; axis < rank_; ++axis) {
      Parallel(axis,
               {{Use::kSliced, axis, slice.steps[axis], slice.starts[axis]}},
               Sized([axis, &slice](int64_t size) {
                 return op::Slice{With(slice.starts, axis, 0),
                                  With(slice.sizes, axis, size), slice.steps};
               }));
    }
  }

  void Add(const op::Broadcast& broadcast) {
    for (int64_t axis = 0; axis < rank_; ++axis) {
      Parallel(axis, {shape(0)[axis] == 1 ? Use() : Along(axis)},
               Sized([axis, &broadcast](int64_t size) {
                 return op::Broadcast{With(broadcast.shape, axis, size)};
               }));
    }
  }

  void Add(const op::Pad& pad) {
    for (int64_t axis = 0; axis < rank_; ++axis) {
      const Dilated source(1, -pad.low[axis], 1, pad.interior[axis] + 1);
      Use use = source.UseOf(axis);
      if (pad.low[axis] + pad.high[axis] > 0)
        use = Filled(use, pad.value, 0, shape(0)[axis]);
      Parallel(
          axis, {use},
          [=, &pad](const Values& in, const Part& part) {
            const Value padded = part.trip.builder().Add(
                op::Pad{With(pad.low, axis, 0),
                        With(pad.high, axis, pad.interior[axis]), pad.interior,
                        pad.value},
                in);
            return Values{Slice(padded, axis, source.skipped(),
                                source.Length(part.size))};
          },
          source.unit());
    }
  }

  void Add(const op::Concat& concat) {
    const std::vector<Box>& windows = concat.tiling.windows();
    for (int64_t axis = 0; axis < rank_; ++axis) {
      if (std::ranges::any_of(windows, [&](const Box& box) {
            return box.sizes[axis] != result_[axis];
          }))
        continue;
      Parallel(axis, {}, [axis, &concat](const Values& in, const Part& part) {
        std::vector<Dims> origins;
        for (const Box& box : concat.tiling.windows())
          origins.push_back(box.origin);
        return Values{ConcatWindows(
            in, With(concat.tiling.shape(), axis, part.size), origins)};
      });
    }
  }

  // Indices past the end of a slice are zero, which is in range.
  void Add(const op::Gather&) {
    Parallel(0, {Along(0), Zeroed(1, 0)}, Same());
    Parallel(1,
             {{CanStreamRows(graph_, op_) ? Use::kTable : Use::kWhole},
              Zeroed(1, 1)},
             Same());
    Parallel(2, {Along(2), {}}, Same());
  }

  void Add(const op::Scatter& scatter) {
    Parallel(0, {Along(0), Zeroed(1, 0)}, Same());
    Parallel(2, {Along(2), {}}, Same());
    // Updates of other slices' rows go to one spare row. Bad indices stay bad.
    Parallel(
        1, {Along(1), {}, {}},
        [&scatter, rows = static_cast<double>(result_[1])](const Values& in,
                                                           const Part& part) {
          const auto spare = static_cast<double>(part.size);
          const Value row = Select(Less(in[1], 0), in[1] + rows, in[1]);
          const Value own = row - part.Start();
          auto within = [](Value x, double end) {
            return LessEqual(0, x) & Less(x, end);
          };
          const Value indices =
              Select(within(row, rows),
                     Select(within(own, spare), own, Like(own, spare)), in[1]);
          const Value table = Pad(in[0], {0, 0, 0}, {0, 1, 0}, {in[0].dtype()});
          return Values{
              Slice(part.trip.builder().Add(scatter, {table, indices, in[2]}),
                    1, 0, part.size)};
        });
    Use updates = Along(1);
    if (scatter.fn)
      updates = Filled(updates, IdentityOf(*scatter.fn, zero(2).type), 0,
                       shape(2)[1]);
    Updated(shape(1)[1], {{Use::kCarried}, Zeroed(1, 1), updates}, Same());
    found_.back().must_divide = !scatter.fn;
  }

  template <typename Transfer>
  static Build Nested(const Transfer& transfer, const Dims& shape,
                      int64_t axis) {
    return [=](Values in, const Part& part) {
      Transfer nested = transfer;
      nested.slicings.push_back(part.Of(shape, axis));
      in.push_back(part.trip);
      return part.trip.builder().AddMulti(nested, in);
    };
  }

  void Add(const op::Load& load) {
    std::vector<Use> uses(op_.operands.size());
    uses[0].kind = Use::kOffTiles;
    for (int64_t axis = 0; axis < rank_; ++axis)
      Parallel(axis, uses, Nested(load, result_, axis));
  }

  void Add(const op::Store& store) {
    for (int64_t axis = 0; axis < std::ssize(shape(1)); ++axis)
      Updated(shape(1)[axis], {{Use::kCarried}, Along(axis)},
              Nested(store, shape(1), axis));
  }

  const Graph& graph_;
  const Op& op_;
  const Dims result_;
  const int64_t rank_;
  std::vector<Dimension> found_;
};

}  // namespace

Value Part::Start() const {
  return trip * static_cast<double>(step) + static_cast<double>(first);
}

Value Masked(Value slice, int64_t axis, const Part& part, int64_t begin,
             int64_t end, Scalar fill) {
  if (part.StaysIn(begin, end)) return slice;
  Builder& builder = slice.builder();
  const Value position =
      Iota(builder, With(Dims(slice.rank(), 1), axis, part.size), axis) +
      part.Start();
  return Select(LessEqual(static_cast<double>(begin), position) &
                    Less(position, static_cast<double>(end)),
                slice, Full(builder, fill));
}

std::vector<Dimension> DimensionsOf(const Graph& graph, const Op& op) {
  return Rules(graph, op).Find();
}

Fn FoldOf(const Op& op) {
  return IsProduct(op) ? Fn::kAdd : op.As<op::Reduce>()->fn;
}

TensorType TermTypeOf(const Graph& graph, const Op& op) {
  const DType bare = BareTypeOf(graph, op);
  return {IsFloat(bare) ? WideType(bare) : bare,
          graph.type(op.results[0]).shape};
}

Value FinishSum(const Graph& graph, const Op& op, Value sum, Values after) {
  const DType bare = BareTypeOf(graph, op);
  const Expr epilogue = IsProduct(op) ? EpilogueOrIdentity(graph, op)
                                      : op.As<op::Reduce>()->epilogue;
  Expr both;
  std::vector<int> args = {both.Arg(0, sum.dtype())};
  if (sum.dtype() != bare) args[0] = both.Add({Fn::kCast, bare, {args[0]}});
  for (const Value& operand : after)
    args.push_back(both.Arg(static_cast<int>(args.size()), operand.dtype()));
  both = both.Extract(epilogue.empty() ? args[0] : both.Inline(epilogue, args));
  if (both == Expr::Identity(sum.dtype())) return sum;
  after.insert(after.begin(), sum);
  return sum.builder().Add(op::Map{both}, after);
}

}  // namespace tilewright::slicing
