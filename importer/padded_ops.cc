#include "importer/padded_ops.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/overload.h"
#include "backend/host/evaluator.h"
#include "ir/compose.h"
#include "ir/inline.h"

namespace tilewright::importer {
namespace {

// Room for any list of sizes.
constexpr int64_t kMaxCountedElements = 64;

// `x` with `filler` in its padding.
Value Masked(Value x, const Padded& padded, Value filler) {
  Dims line(x.rank(), 1);
  line[padded.axis] = x.dim(padded.axis);
  const Value is_real = Less(Iota(x.builder(), line, padded.axis),
                             RealSize(padded.selection, line[padded.axis]));
  return Select(is_real, x, filler);
}

// With nothing picked, the padding is a row that the user left out. It may hold
// NaN or a label that is out of range, so it becomes zeros.
Value ZeroIfNonePicked(Value rows, const Selection& selection) {
  return Select(Less(0, selection.count), rows, Like(rows, 0));
}

// Where a reshape takes a padded axis: it must stay the slowest of those that
// it joins.
std::optional<int64_t> AxisAfter(const Dims& from, const Padded& padded,
                                 const Dims& to) {
  const int64_t before = Product(DimSpan(from).first(padded.axis));
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (Product(DimSpan(to).first(axis)) == before &&
        to[axis] % padded.selection.capacity == 0)
      return axis;
  }
  return std::nullopt;
}

// Copies the ops of one node into its frame, and follows the padding.
class Copier {
 public:
  Copier(Frame& frame, const Graph& graph, const Values& inputs)
      : frame_(frame),
        builder_(frame.builder()),
        graph_(graph),
        inputs_(inputs) {}

  Values Copy(const Op& op, const Values& in) {
    const auto first = std::ranges::find_if(
        in, [&](Value x) { return PaddingOf(x) != nullptr; });
    if (first != in.end()) return CopyPadded(op, in, *PaddingOf(*first));
    if (const std::optional<Value> mean = CorrectMean(op, in)) return {*mean};
    const Values results = builder_.AddMulti(op.attrs, in);
    if (builder_.ok()) NoteCounted(op, in, results);
    return results;
  }

 private:
  struct Sum {
    Selection selection;
    int64_t terms;  // With the padding.
  };

  const Padded* PaddingOf(Value x) const {
    const auto at = frame_.padding().padded.find(x.id());
    return at == frame_.padding().padded.end() ? nullptr : &at->second;
  }
  int64_t AxisIn(Value x) const {
    return PaddingOf(x) != nullptr ? PaddingOf(x)->axis : -1;
  }

  Values Mark(const Values& results, int64_t axis, const Padded& like) {
    for (const Value& result : results) {
      if (builder_.ok())
        frame_.padding().padded[result.id()] = {axis, like.selection};
    }
    return results;
  }

  Values Refuse() {
    builder_.Fail(CannotFollowPadding());
    return {};
  }

  // Whether `x` is an input of the node that came with every position of
  // `axis`, rather than one that the node repeats along it.
  bool CameWhole(Value x, int64_t axis) const {
    const int64_t from_end = axis - x.rank();
    const int64_t size = x.dim(axis);
    while (x.rank() >= -from_end && x.dim(from_end) == size) {
      if (std::ranges::count(inputs_, x) > 0) return true;
      const Op& op = builder_.graph().producer(x.id());
      if (op.operands.size() != 1) break;
      x = {&builder_, op.operands[0]};
    }
    return false;
  }

  // Broadcasts the real sizes of operands along a padded axis, and gives the
  // result's padding. A single real row is repeated. Sizes that don't broadcast
  // fail the step, by an index that is out of range.
  Padded Broadcast(Values& in, const Padded& first) {
    const auto& [axis, selection] = first;
    const int64_t size = in[0].dim(axis);
    Values others;
    for (const Value& x : in) {
      if (const Padded* own = PaddingOf(x)) {
        if (own->selection.count != selection.count)
          others.push_back(RealSize(own->selection, size));
      } else if (CameWhole(x, axis)) {
        others.push_back(Like(selection.count, static_cast<double>(size)));
      }
    }
    if (others.empty()) return first;
    Value real = RealSize(selection, size);
    for (const Value& other : others) {
      real = Select(Equal(real, 1), other, real);
      const Value fits = Equal(other, 1) | Equal(other, real);
      real = Take(Reshape(real, {1}),
                  Select(fits, Like(real, 0), Max(other, real)), 0);
    }
    for (Value& x : in) {
      if (const Padded* own = PaddingOf(x))
        x = Masked(x, *own, Slice(x, axis, 0, 1));
    }
    const int64_t each = size / selection.capacity;
    return {axis, {real / static_cast<double>(each), selection.capacity}};
  }

  // For an op that must leave the padded axis where and as it is.
  Values CopyAlong(const Op& op, Values in, Padded padded) {
    const Value* source = std::ranges::find_if(
        absl::MakeSpan(in), [&](Value x) { return AxisIn(x) >= 0; });
    const int64_t size = source->dim(padded.axis);
    auto differs = [&](Value x) {
      return x.dim(padded.axis) != size ||
             (AxisIn(x) >= 0 && AxisIn(x) != padded.axis);
    };
    if (std::ranges::any_of(in, differs)) return Refuse();
    if (op.Is<op::Map>()) padded = Broadcast(in, padded);
    const Values results = builder_.AddMulti(op.attrs, in);
    if (std::ranges::any_of(results, differs)) return Refuse();
    return Mark(results, padded.axis, padded);
  }

  Values CopyReduce(const op::Reduce& reduce, Value x, const Padded& padded) {
    if (std::ranges::count(reduce.axes, padded.axis) == 0)
      return Mark({builder_.Add(reduce, {x})}, padded.axis, padded);
    const Value result = builder_.Add(
        reduce,
        {Masked(x, padded, Full(builder_, IdentityOf(reduce.fn, x.dtype())))});
    if (reduce.fn == Fn::kAdd && result.elements() > 0)
      sums_[result.id()] = {padded.selection, x.elements() / result.elements()};
    return {result};
  }

  Values CopyMatmul(const Op& op, Values in, const Padded& padded) {
    const int64_t left = AxisIn(in[0]);
    const int64_t right = AxisIn(in[1]);
    if (left == 2 && right == 1) {
      for (Value& x : in) x = Masked(x, *PaddingOf(x), Like(x, 0));
      return builder_.AddMulti(op.attrs, in);
    }
    if (left == 2 || right == 1 || (left >= 0 && right >= 0 && left != right))
      return Refuse();
    const Padded result = padded.axis == 0 ? Broadcast(in, padded) : padded;
    return Mark(builder_.AddMulti(op.attrs, in), padded.axis, result);
  }

  Values CopyGather(const Values& in, const Padded& padded) {
    const int64_t table = AxisIn(in[0]);
    const int64_t indices = AxisIn(in[1]);
    if (table == 1 || (table >= 0 && indices >= 0 && table != indices))
      return Refuse();
    Value rows = builder_.Add(op::Gather(), in);
    if (table < 0) rows = ZeroIfNonePicked(rows, padded.selection);
    return Mark({rows}, padded.axis, padded);
  }

  // As in y[mask] = v. The padding goes to a spare row, which is then dropped.
  Values CopyScatter(const op::Scatter& scatter, const Values& in) {
    if (AxisIn(in[0]) >= 0 || AxisIn(in[1]) != 1) return Refuse();
    const int64_t rows = in[0].dim(1);
    const auto spare = static_cast<double>(rows);
    const Value wrapped = Select(Less(in[1], 0), in[1] + spare, in[1]);
    const Value table = builder_.Add(
        scatter,
        {Pad(in[0], {0, 0, 0}, {0, 1, 0}, {in[0].dtype()}),
         Masked(wrapped, *PaddingOf(in[1]), Like(wrapped, spare)), in[2]});
    return {Slice(table, 1, 0, rows)};
  }

  Values CopyPadded(const Op& op, const Values& in, const Padded& padded) {
    auto along = [&](bool allowed) {
      return allowed ? CopyAlong(op, in, padded) : Refuse();
    };
    auto moved = [&](std::optional<int64_t> axis) {
      return axis ? Mark(builder_.AddMulti(op.attrs, in), *axis, padded)
                  : Refuse();
    };
    return std::visit(
        absl::Overload(
            [&](const op::Reshape& reshape) {
              return moved(AxisAfter(in[0].shape(), padded, reshape.shape));
            },
            [&](const op::Permute& permute) {
              return moved(permute.from.destinations()[padded.axis]);
            },
            [&](const op::Reverse& reverse) {
              return along(std::ranges::count(reverse.axes, padded.axis) == 0);
            },
            [&](const op::Sort& sort) {
              return along(sort.axis != padded.axis);
            },
            [&](const op::Custom&) {
              return along(padded.axis != in[0].rank() - 1);
            },
            [&](const op::Reduce& reduce) {
              return CopyReduce(reduce, in[0], padded);
            },
            [&](const op::Conv&) {
              const bool is_batch = AxisIn(in[0]) == 0 && AxisIn(in[1]) < 0;
              return moved(is_batch ? std::optional(0) : std::nullopt);
            },
            [&](const op::Matmul&) { return CopyMatmul(op, in, padded); },
            [&](const op::Gather&) { return CopyGather(in, padded); },
            [&](const op::Scatter& scatter) {
              return CopyScatter(scatter, in);
            },
            [&](const auto&) {
              return along(IsView(op.attrs) || op.Is<op::Map>() ||
                           op.Is<op::Window>() || op.Is<op::Scan>());
            }),
        op.attrs);
  }

  // A node that sums over a padded axis and divides by the number of terms
  // takes a mean, which must count only the real terms.
  std::optional<Value> CorrectMean(const Op& op, const Values& in) {
    const auto* map = op.As<op::Map>();
    if (map == nullptr || map->expr.code.back().fn != Fn::kDiv ||
        in.size() != 2 || !sums_.contains(in[0].id()) ||
        frame_.StageOf(in[1]) != Stage::kConstant)
      return std::nullopt;
    const auto& [selection, terms] = sums_[in[0].id()];
    const absl::StatusOr<Tensor> divisor = frame_.Evaluate(in[1]);
    if (!divisor.ok() ||
        divisor->Get(0) != Scalar::FromInt(in[1].dtype(), terms))
      return std::nullopt;
    return in[0] / Cast(RealSize(selection, terms), in[0].dtype());
  }

  void NoteCounted(const Op& op, const Values& in, const Values& results) {
    std::map<ValueId, Counted>& counted = frame_.padding().counted;
    auto is_small = [](Value x) { return x.elements() <= kMaxCountedElements; };
    if (HasBodies(op) || !std::ranges::all_of(in, is_small) ||
        !std::ranges::all_of(results, is_small))
      return;
    std::optional<Selection> selection;
    std::vector<Tensor> full;
    std::vector<Tensor> empty;
    for (const Value& x : in) {
      if (const auto at = counted.find(x.id()); at != counted.end()) {
        // Two masks need not be full or empty together.
        if (selection && selection->count != at->second.selection.count) return;
        selection = at->second.selection;
        full.push_back(at->second.full);
        empty.push_back(at->second.empty);
      } else if (frame_.StageOf(x) == Stage::kConstant) {
        empty.push_back(
            full.emplace_back(frame_.Evaluate(x).value_or(Tensor(x.type()))));
      } else {
        return;
      }
    }
    if (!selection) return;
    const auto when_full = EvaluateOp(graph_, op, full);
    const auto when_empty = EvaluateOp(graph_, op, empty);
    for (size_t i = 0; when_full.ok() && when_empty.ok() && i < results.size();
         ++i) {
      counted[results[i].id()] = {(*when_full)[i], (*when_empty)[i],
                                  *selection};
    }
  }

  Frame& frame_;
  Builder& builder_;
  const Graph& graph_;
  const Values& inputs_;  // Of the node.
  std::map<ValueId, Sum> sums_;
};

}  // namespace

Value PickPadded(Frame& frame, Value x, int64_t axis, Value mask) {
  Builder& builder = frame.builder();
  const int64_t capacity = std::max<int64_t>(mask.elements(), 2);
  const Value picks =
      Cast(Pad(mask, {0}, {capacity - mask.elements()}, {DType::kBool}),
           DType::kI32);
  const Values sorted = builder.AddMulti(op::Sort{0, true}, {picks});
  if (!builder.ok()) return x;
  const Padded rows{
      0,
      {Reshape(Reduce(Fn::kAdd, Cast(mask, DType::kI64), {0}), {}), capacity}};
  const Value order = Masked(sorted[1], rows, Slice(sorted[1], 0, 0, 1));
  const Value picked = ZeroIfNonePicked(Take(x, order, axis), rows.selection);
  if (builder.ok())
    frame.padding().padded[picked.id()] = {axis, rows.selection};
  return picked;
}

absl::Status CannotFollowPadding() {
  return Unsupported(
      "the size of its input depends on the data, and training can't keep the "
      "padding out of this op. Use Where with the mask instead");
}

Values InlineOnPadded(Frame& frame, const Graph& graph, const Values& inputs) {
  Copier copier(frame, graph, inputs);
  return Inline(
      frame.builder(), graph, inputs,
      [&](const Op& op, const Values& in) { return copier.Copy(op, in); });
}

}  // namespace tilewright::importer
