#include "transforms/autodiff/autodiff.h"

#include <algorithm>
#include <concepts>
#include <optional>
#include <variant>

#include "absl/log/check.h"
#include "transforms/autodiff/combinations.h"
#include "transforms/autodiff/control_flow.h"
#include "transforms/autodiff/custom.h"
#include "transforms/autodiff/elementwise.h"
#include "transforms/autodiff/products.h"
#include "transforms/autodiff/shortcuts.h"
#include "transforms/autodiff/views.h"

namespace tilewright {
namespace autodiff {
namespace {

template <typename T, typename... Ts>
concept OneOf = (std::same_as<T, Ts> || ...);

Values PullBack(Builder& builder, const Values& outputs, const Values& seeds,
                const Values& targets);

Values ApplyRule(const OpAttrs& attrs, const Site& site) {
  auto rule = [&]<typename T>(const T& op) -> Values {
    if constexpr (OneOf<T, op::Input, op::Constant, op::Iota>) {
      return {};
    } else if constexpr (OneOf<T, op::Receive, op::Send, op::Remote, op::Blank,
                               op::Load, op::Store, op::StoreRows, op::AllToAll,
                               op::Put, op::Get, op::Pick, op::Attend>) {
      return site.Refuse("it moves data to or from the chip");
    } else if constexpr (OneOf<T, op::Pack, op::Unpack>) {
      return site.Refuse("packing comes after the gradients");
    } else if constexpr (OneOf<T, op::Compress, op::Unique,
                               op::NonMaxSuppression>) {
      return site.Refuse("the size of its result depends on the data");
    } else if constexpr (OneOf<T, op::If, op::Loop>) {
      return Backward(op, site, PullBack);
    } else {
      return Backward(op, site);
    }
  };
  return std::visit(rule, attrs);
}

// One pass backwards over the ops that a builder holds at the start.
class Sweep {
 public:
  Sweep(Builder& builder, const Values& targets)
      : builder_(builder),
        op_count_(builder.graph().ops().size()),
        is_target_(builder.graph().value_count()),
        gradients_(builder.graph().value_count()) {
    for (const Value target : targets) is_target_[target.id()] = true;
    varies_ = is_target_;
    for (const Op& op : builder.graph().ops()) {
      if (!AnyVaries(op.operands)) continue;
      for (const ValueId id : op.results) varies_[id] = true;
    }
  }

  void Add(Value x, Value gradient) {
    if (IsZero(gradient) || !builder_.ok() || !Wants(x)) return;
    CHECK(gradient.type() == x.type())
        << builder_.origin().ToString() << " gave " << gradient.type()
        << " for " << x.type();
    Accumulate(gradients_[x.id()], gradient);
  }

  void Run() {
    const Origin origin = builder_.origin();
    for (int64_t i = op_count_ - 1; i >= 0 && builder_.ok(); --i) {
      const Op& op = builder_.graph().op(OpId(i));
      if (AnyVaries(op.operands) &&
          std::ranges::any_of(op.results, [&](ValueId id) {
            return !IsZero(gradients_[id]);
          })) {
        // A copy, since the graph's ops move as it grows.
        Visit(Op(op));
      }
    }
    builder_.set_origin(origin);
  }

  Value GradientOf(Value x) const { return gradients_[x.id()]; }

 private:
  bool AnyVaries(const ValueIds& ids) const {
    return std::ranges::any_of(ids, [&](ValueId id) { return varies_[id]; });
  }

  bool Wants(Value x) const {
    return varies_[x.id()] && CarriesGradient(x.dtype()) && x.elements() > 0;
  }

  bool TakeShortcut(Value result) {
    const std::optional<Shortcut> shortcut = FindShortcut(result);
    if (!shortcut || std::ranges::any_of(shortcut->skipped, [&](Value x) {
          return is_target_[x.id()];
        })) {
      return false;
    }
    Add(shortcut->source, shortcut->gradient(GradientOf(result)));
    return true;
  }

  void Visit(const Op& op) {
    builder_.set_origin(
        {op.origin.node, op.origin.op_type + "Grad", OpRole::kGradient});
    Site site{op.origin};
    for (const ValueId id : op.operands) {
      site.operands.emplace_back(&builder_, id);
      site.varies.push_back(varies_[id]);
    }
    for (const ValueId id : op.results) {
      site.results.emplace_back(&builder_, id);
      site.gradients.push_back(gradients_[id]);
    }
    // A map of integers may hold a bitcast, which is an error and not a zero.
    if (op.Is<op::Map>() ? TakeShortcut(site.results[0])
                         : std::ranges::none_of(site.operands, [&](Value x) {
                             return Wants(x);
                           })) {
      return;
    }
    const Values gradients = ApplyRule(op.attrs, site);
    for (size_t i = 0; i < gradients.size(); ++i) {
      Add(site.operands[i], gradients[i]);
    }
  }

  Builder& builder_;
  int64_t op_count_;
  IdVector<ValueId, bool> is_target_;
  IdVector<ValueId, bool> varies_;
  IdVector<ValueId, Value> gradients_;
};

Values PullBack(Builder& builder, const Values& outputs, const Values& seeds,
                const Values& targets) {
  if (!builder.ok()) return Values(targets.size());
  Sweep sweep(builder, targets);
  for (size_t i = 0; i < outputs.size(); ++i) sweep.Add(outputs[i], seeds[i]);
  sweep.Run();
  Values gradients;
  for (const Value x : targets) gradients.push_back(sweep.GradientOf(x));
  return gradients;
}

}  // namespace
}  // namespace autodiff

Value AddGradient(Value sum, Value gradient) {
  if (sum.builder().ok()) autodiff::Accumulate(sum, gradient);
  return sum;
}

absl::StatusOr<Values> Gradients(Value loss,
                                 absl::Span<const Value> with_respect_to) {
  Builder& builder = loss.builder();
  ABSL_RETURN_IF_ERROR(builder.status());
  if (!autodiff::CarriesGradient(loss.dtype()) || loss.elements() != 1) {
    return Invalid("the loss is ", loss.type(),
                   ", but must be one floating-point number");
  }
  const Values targets(with_respect_to.begin(), with_respect_to.end());
  for (const Value x : targets) CHECK(&x.builder() == &builder);
  const Value one =
      Full(builder, Scalar::FromInt(loss.dtype(), 1), loss.shape());
  Values gradients = autodiff::PullBack(builder, {loss}, {one}, targets);
  std::ranges::transform(gradients, targets, gradients.begin(),
                         autodiff::OrZeros);
  ABSL_RETURN_IF_ERROR(builder.status());
  return gradients;
}

}  // namespace tilewright
