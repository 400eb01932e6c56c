#include "transforms/slicing/prepare.h"

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "ir/compose.h"
#include "ir/footprint.h"
#include "ir/inline.h"
#include "transforms/slicing/limits.h"

namespace tilewright::slicing {
namespace {

// The lowering would copy a longer chain of views whole.
constexpr int kMostViews = 24;

Value Copy(Value x) {
  return x.builder().Add(op::Map{Expr::Identity(x.dtype())}, {x});
}

// The value in whose memory `value` lies.
ValueId HomeOf(const Graph& graph, ValueId value) {
  while (true) {
    const Op& op = graph.producer(value);
    const size_t result = value.index() - op.results[0].index();
    if (op.Is<op::Loop>()) {
      value = op.operands[result + 1];
    } else if (const auto* branch = op.As<op::If>()) {
      const Graph& body = *branch->then_body;
      const ValueId given = body.outputs()[result].value;
      const Op& writer = body.producer(given);
      // Only an if that sends to the host works in place.
      if (!writer.Is<op::Send>() && !writer.Is<op::Store>() &&
          writer.origin.role != OpRole::kSliceLoop)
        return value;
      const auto input = absl::c_find(body.inputs(), HomeOf(body, given));
      if (input == body.inputs().end()) return value;
      value = op.operands[1 + (input - body.inputs().begin())];
    } else if (op.Is<op::Remote>() || op.Is<op::Reshape>() ||
               op.Is<op::Store>() || op.Is<op::StoreRows>() ||
               op.Is<op::Send>()) {
      value = op.operands[0];
    } else {
      return value;
    }
  }
}

// A branch as a loop of one trip or none, which carries the results.
Values AddAsLoop(Value go, const Graph& branch, Values results,
                 const Values& inputs) {
  Builder body;
  body.set_origin(go.builder().origin());
  body.Input("", {DType::kI64, {}});
  for (const Value& result : results) body.Input("", result.type());
  Values args;
  for (const Value& input : inputs)
    args.push_back(body.Input("", input.type()));
  body.AddOutput("", Full(body, Scalar::FromInt(DType::kBool, 1)));
  for (const Value& output : Inline(body, branch, args))
    body.AddOutput("", output);
  go.builder().Fail(body.status());
  results.insert(results.begin(), go);
  results.insert(results.end(), inputs.begin(), inputs.end());
  return go.builder().AddMulti(
      op::Loop{1, std::make_shared<Graph>(body.Finish().value_or(Graph()))},
      results);
}

class Preparer {
 public:
  Preparer(const Graph& graph, Outputs outputs, int64_t large)
      : graph_(graph),
        outputs_(outputs),
        large_(large),
        values_(graph.value_count()),
        depths_(graph.value_count()) {}

  absl::StatusOr<Graph> Run() && {
    std::multimap<OpId, size_t> early;
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      const Op* root = &graph_.producer(graph_.outputs()[i].value);
      while (IsView(root->attrs) && root->operands.size() == 1)
        root = &graph_.producer(root->operands[0]);
      if (NeedsCopy(i) && DemandOf(graph_, *root).all > 0 &&
          !root->Is<op::StoreRows>())
        early.emplace(graph_.producer(graph_.outputs()[i].value).id, i);
    }
    Values outputs(graph_.outputs().size());
    for (const Op& op : graph_.ops()) {
      builder_.set_origin(op.origin);
      const Values results = Add(op);
      ABSL_RETURN_IF_ERROR(builder_.status());
      for (size_t i = 0; i < results.size(); ++i)
        values_[op.results[i]] = results[i];
      for (auto [at, end] = early.equal_range(op.id); at != end; ++at)
        outputs[at->second] = Copy(values_[graph_.outputs()[at->second].value]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, id] = graph_.outputs()[i];
      const Value x = values_[id];
      builder_.set_origin(graph_.producer(id).origin);
      // A flat copy needs only one loop, which can work in place.
      if (!outputs[i].id().valid())
        outputs[i] = NeedsCopy(i)
                         ? Reshape(Copy(Reshape(x, {x.elements()})), x.shape())
                         : x;
      builder_.AddOutput(name, outputs[i]);
    }
    return builder_.Finish();
  }

 private:
  bool IsLarge(ValueId value) const {
    return graph_.type(value).packed_bytes() >= large_;
  }

  std::optional<int64_t> PositionOf(ValueId input) const {
    const auto found = absl::c_find(graph_.inputs(), input);
    if (found == graph_.inputs().end()) return std::nullopt;
    return found - graph_.inputs().begin();
  }

  bool NeedsCopy(size_t output) const {
    const ValueId value = graph_.outputs()[output].value;
    if (!IsLarge(value)) return false;
    const ValueId home = HomeOf(graph_, value);
    if (std::cmp_less(output, outputs_.carried))
      return home != graph_.inputs()[output];
    const auto* blank = graph_.producer(home).As<op::Blank>();
    const bool is_on_host =
        graph_.type(home) == graph_.type(value) &&
        (blank != nullptr ? blank->on_host
                          : PositionOf(home) >= outputs_.carried);
    return outputs_.go_to_host && !is_on_host;
  }

  // Whether a loop may overwrite its operand.
  bool IsOwned(ValueId value) const {
    if (graph_.users(value).size() != 1 || graph_.is_output(value))
      return false;
    const Op& op = graph_.producer(value);
    if (op.Is<op::Remote>()) return IsOwned(op.operands[0]);
    if (op.Is<op::Input>())
      return outputs_.go_to_host || PositionOf(value) < outputs_.carried;
    return op.Is<op::Loop>() || op.Is<op::Blank>();
  }

  bool IsReshapedRoot(ValueId value) const {
    return !IsView(graph_.producer(WithoutReshapes(graph_, value)).attrs);
  }

  Values Add(const Op& op) {
    Values in;
    for (const ValueId operand : op.operands) in.push_back(values_[operand]);
    const bool is_large = DemandOf(graph_, op).largest >= large_;
    if (op.Is<op::Input>() || op.Is<op::Constant>()) {
      const Value x = builder_.Add(op.attrs);
      const bool moves =
          IsLarge(op.results[0]) && !IsHeldRemotely(graph_, op.results[0]);
      return {moves ? builder_.Add(op::Remote(), {x}) : x};
    }
    if (const auto* split = op.As<op::Split>()) {
      Values parts;
      for (const Box& box : split->tiling.windows())
        parts.push_back(builder_.Add(SliceOf(box), in));
      return parts;
    }
    if (IsView(op.attrs)) {
      int& depth = depths_[op.results[0]];
      for (size_t i = 0; i < in.size(); ++i) {
        const bool is_copied =
            depths_[op.operands[i]] >= kMostViews && IsLarge(op.operands[i]);
        if (is_copied) in[i] = Copy(in[i]);
        depth = std::max(depth, is_copied ? 1 : depths_[op.operands[i]] + 1);
      }
    }
    if (op.Is<op::Loop>() || op.Is<op::If>()) return AddControlFlow(op, in);
    if (!is_large) return builder_.AddMulti(op.attrs, in);
    if (op.Is<op::Receive>() || op.Is<op::Send>()) return {AddSlot(op, in)};
    if (const auto* conv = op.As<op::Conv>();
        conv != nullptr && conv->epilogue.empty())
      return {AddConv(*conv, in, graph_.type(op.results[0]).shape)};
    if (op.Is<op::Gather>() && in[0].dim(0) == 1 && IsLarge(op.operands[0]) &&
        !IsReshapedRoot(op.operands[0]))
      in[0] = Copy(in[0]);
    return builder_.AddMulti(op.attrs, in);
  }

  Value AddSlot(const Op& op, const Values& in) {
    Dims slot = in[0].shape();
    const Slicing slots{.shape = slot, .count = slot[0]};
    slot[0] = 1;
    if (op.Is<op::Send>())
      return builder_.Add(op::Store{{slots}},
                          {in[0], Reshape(in[2], slot), in[1]});
    return Squeeze(builder_.Add(op::Load{{slots}}, in), {0});
  }

  // Its output's padding becomes a view.
  Value AddConv(const op::Conv& padded, const Values& in, const Dims& result) {
    op::Conv conv = padded;
    Dims low(2);
    Dims high(2);
    for (ConvAxis& axis : conv.axes) {
      low.push_back(std::exchange(axis.output.pad_low, 0));
      high.push_back(std::exchange(axis.output.pad_high, 0));
    }
    // Unless there is nothing but padding.
    for (size_t i = 0; i < low.size(); ++i) {
      if (low[i] + high[i] == result[i]) return builder_.Add(padded, in);
    }
    const Value y = builder_.Add(conv, in);
    return Pad(y, low, high, {y.dtype()});
  }

  Values AddControlFlow(const Op& op, Values in) {
    for (size_t i = 1; i < in.size(); ++i) {
      const ValueId operand = op.operands[i];
      if (!IsLarge(operand)) continue;
      if (std::cmp_less(i, CarriedBy(op))
              ? !StoresInto(op, i) && !IsOwned(operand)
              : !IsReshapedRoot(operand))
        in[i] = Copy(in[i]);
    }
    const auto* branch = op.As<op::If>();
    if (branch == nullptr ||
        std::ranges::none_of(op.results, [&](ValueId result) {
          return IsLarge(result) && HomeOf(graph_, result) == result;
        }))
      return builder_.AddMulti(op.attrs, in);
    Values results;
    for (const ValueId result : op.results) {
      const TensorType& type = graph_.type(result);
      results.push_back(IsLarge(result)
                            ? builder_.Add(op::Blank{type})
                            : Full(builder_, {type.dtype}, type.shape));
    }
    const Values inputs(in.begin() + 1, in.end());
    results = AddAsLoop(in[0], *branch->then_body, results, inputs);
    return AddAsLoop(Not(in[0]), *branch->else_body, results, inputs);
  }

  const Graph& graph_;
  const Outputs outputs_;
  const int64_t large_;
  Builder builder_;
  IdVector<ValueId, Value> values_;
  IdVector<ValueId, int> depths_;  // Of chains of views.
};

}  // namespace

absl::StatusOr<Graph> Prepare(const Graph& graph, Outputs outputs,
                              int64_t large) {
  return Preparer(graph, outputs, large).Run();
}

}  // namespace tilewright::slicing
