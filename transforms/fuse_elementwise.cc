#include "transforms/fuse_elementwise.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/compose.h"
#include "ir/product.h"
#include "transforms/remove_dead.h"
#include "transforms/view_algebra.h"

namespace tilewright {
namespace {

// What one vertex can take.
constexpr size_t kMaxFusedInstructions = 64;
constexpr size_t kMaxFusedOperands = 8;

// A product that waits for its epilogue keeps its factors alive. Weight
// gradients that all waited for the update would keep every activation.
constexpr int kMaxProductsOvertaking = 4;

// An expression of values of the old graph, element by element in row-major
// order. Shapes play no part, so a reshape is the identity.
struct Formula {
  Expr expr;
  ValueIds args;
};

// Ops that become one, which stands where the last of them stood.
struct Group {
  const Op* last = nullptr;
  // A conv or a matmul. In the formula, its result means the bare product.
  const Op* product = nullptr;
  Formula formula;
};

// Null for an op that can't take an epilogue. A conv's output padding is not
// computed, so an epilogue would miss it.
template <typename Attrs>
auto FusableEpilogue(Attrs& attrs)
    -> decltype(&std::get<op::Conv>(attrs).epilogue) {
  if (auto* matmul = std::get_if<op::Matmul>(&attrs)) return &matmul->epilogue;
  auto* conv = std::get_if<op::Conv>(&attrs);
  if (conv == nullptr || std::ranges::any_of(conv->axes, [](const auto& axis) {
        return axis.output.pad_low != 0 || axis.output.pad_high != 0;
      })) {
    return nullptr;
  }
  return &conv->epilogue;
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        uniform_(graph.value_count()),
        group_of_(graph.ops().size(), kNone) {
    int products = 0;
    for (const Op& op : graph.ops()) {
      FindUniform(op);
      if (IsProduct(op)) ++products;
      products_so_far_.Add(products);
    }
    // Backwards, so that an op's users have their groups already, and so that
    // of two products the later is the first to ask.
    for (int64_t i = graph.ops().size() - 1; i >= 0; --i)
      Place(graph.op(OpId(i)));
  }

  std::optional<Values> Rewrite(const Op& op, Rewriter& rewriter) const {
    if (group_of_[op.id] == kNone) {
      if (!op.Is<op::Reshape>()) return std::nullopt;
      return AddView(op.attrs, rewriter.OperandsOf(op));
    }
    const Group& group = groups_[group_of_[op.id]];
    if (group.last != &op) return Values();
    const Dims& shape = graph_.type(op.results.front()).shape;
    return Values{group.product == nullptr
                      ? AddMap(group, shape, rewriter)
                      : Reshape(AddProduct(group, rewriter), shape)};
  }

  // The origin of the op that `op` becomes part of.
  const Origin& OriginAfter(const Op& op) const {
    if (group_of_[op.id] == kNone) return op.origin;
    const Group& group = groups_[group_of_[op.id]];
    return (group.product != nullptr ? group.product : group.last)->origin;
  }

 private:
  static constexpr int kNone = -1;

  void FindUniform(const Op& op) {
    if (const auto* constant = op.As<op::Constant>()) {
      if (constant->value.elements() != 1) return;
      if (const absl::StatusOr<Tensor> value = constant->value.Peek();
          value.ok())
        uniform_[op.results.front()] = value->Get(0);
    } else if (IsView(op.attrs) && !op.Is<op::Pad>() && !op.Is<op::Concat>()) {
      for (const ValueId id : op.results) {
        uniform_[id] = uniform_[op.operands.front()];
      }
    }
  }

  std::optional<Formula> FormulaOf(const Op& op) const {
    if (const auto* map = op.As<op::Map>())
      return Formula{map->expr, op.operands};
    const Expr* epilogue = FusableEpilogue(op.attrs);
    if (epilogue == nullptr && !op.Is<op::Reshape>()) return std::nullopt;
    const ValueId result = op.results.front();
    Formula formula{Expr::Identity(graph_.type(result).dtype), op.operands};
    if (epilogue != nullptr) {
      if (!epilogue->empty()) formula.expr = *epilogue;
      formula.args = {result};
      std::ranges::copy(EpilogueOperandsOf(op),
                        std::back_inserter(formula.args));
    }
    return formula;
  }

  // Appends `from` to `to`, with the instruction at `by` in place of the value
  // `replaced`. Gives the position of the result.
  int Append(Formula& to, const Formula& from, ValueId replaced = ValueId(),
             int by = 0) const {
    std::vector<int> args(from.args.size());
    for (const Instruction& step : from.expr.code) {
      if (step.fn != Fn::kArg) continue;
      const ValueId id = from.args[step.immediate];
      int& at = args[step.immediate];
      if (id == replaced) {
        at = by;
      } else if (const std::optional<Scalar>& value = uniform_[id]) {
        at = to.expr.Const(*value);
      } else {
        const auto index = std::ranges::find(to.args, id) - to.args.begin();
        if (index == std::ssize(to.args)) to.args.push_back(id);
        at = to.expr.Arg(static_cast<int>(index), step.type);
      }
    }
    return to.expr.Inline(from.expr, args);
  }

  // The formula with its uniform arguments made constants, and the others each
  // taken once, after `first`.
  Formula Tidy(const Formula& formula, ValueIds first = {}) const {
    Formula tidy{{}, std::move(first)};
    const int result = Append(tidy, formula);
    tidy.expr = tidy.expr.Extract(result);
    return tidy;
  }

  // The one group that uses `value`, if it does so only element by element.
  int SoleUser(ValueId value) const {
    const absl::Span<const OpId> users = graph_.users(value);
    if (users.empty() || graph_.is_output(value)) return kNone;
    const int index = group_of_[users.front()];
    if (index == kNone || std::ranges::any_of(users, [&](OpId id) {
          return group_of_[id] != index;
        })) {
      return kNone;
    }
    const Op* product = groups_[index].product;
    if (product != nullptr &&
        std::ranges::count(product->operands, value) >
            std::ranges::count(EpilogueOperandsOf(*product), value)) {
      return kNone;
    }
    return index;
  }

  bool Join(Group& group, ValueId value, const Formula& formula,
            const Op* product) const {
    if ((product != nullptr && group.product != nullptr) ||
        std::ranges::count(group.formula.args, value) == 0) {
      return false;
    }
    if (product != nullptr &&
        products_so_far_[group.last->id] - products_so_far_[product->id] >
            kMaxProductsOvertaking) {
      return false;
    }
    Formula both;
    const int inner = Append(both, formula);
    const int result = Append(both, group.formula, value, inner);
    both.expr = both.expr.Extract(result);
    if (both.expr.code.size() > kMaxFusedInstructions ||
        both.args.size() > kMaxFusedOperands ||
        ((product != nullptr || group.product != nullptr) &&
         both.expr.Uses(Fn::kStochasticCast))) {
      return false;
    }
    group.formula = std::move(both);
    if (product != nullptr) group.product = product;
    return true;
  }

  void Place(const Op& op) {
    const std::optional<Formula> formula = FormulaOf(op);
    if (!formula) return;
    const ValueId result = op.results.front();
    const Op* product = FusableEpilogue(op.attrs) != nullptr ? &op : nullptr;
    if (const int user = SoleUser(result);
        user != kNone && Join(groups_[user], result, *formula, product)) {
      group_of_[op.id] = user;
    } else if (!op.Is<op::Reshape>()) {
      group_of_[op.id] = static_cast<int>(groups_.size());
      groups_.push_back({&op, product, Tidy(*formula)});
    }
  }

  Value AddMap(const Group& group, const Dims& shape,
               Rewriter& rewriter) const {
    auto [expr, args] = Tidy(group.formula);
    Values operands;
    for (const ValueId id : args) {
      operands.push_back(AddReshape(rewriter[id], shape));
    }
    if (operands.empty()) {
      // A map takes its shape from an operand, so a constant becomes one again.
      Instruction& first = expr.code.front();
      operands.push_back(
          Full(rewriter.builder(), {first.type, first.immediate}, shape));
      first = {Fn::kArg, first.type};
    }
    if (expr == Expr::Identity(expr.type())) return operands.front();
    return rewriter.builder().Add(op::Map{std::move(expr)}, operands);
  }

  Value AddProduct(const Group& group, Rewriter& rewriter) const {
    const Op& op = *group.product;
    const ValueId product = op.results.front();
    const auto [expr, args] = Tidy(group.formula, {product});
    rewriter.builder().set_origin(op.origin);
    Values operands = {rewriter[op.operands[0]], rewriter[op.operands[1]]};
    for (size_t i = 1; i < args.size(); ++i) {
      operands.push_back(
          AddReshape(rewriter[args[i]], graph_.type(product).shape));
    }
    for (const ValueId id :
         absl::MakeSpan(op.operands).last(UnpackingsOf(op).count()))
      operands.push_back(rewriter[id]);
    OpAttrs attrs = op.attrs;
    const bool bare = args.size() == 1 && expr == Expr::Identity(expr.type());
    *FusableEpilogue(attrs) = bare ? Expr() : expr;
    return rewriter.builder().Add(std::move(attrs), operands);
  }

  const Graph& graph_;
  // The value of every element, where it is one known number.
  IdVector<ValueId, std::optional<Scalar>> uniform_;
  IdVector<OpId, int> group_of_;
  IdVector<OpId, int> products_so_far_;
  std::vector<Group> groups_;
};

}  // namespace

absl::StatusOr<Graph> FuseElementwise(const Graph& graph) {
  const Fuser fuser(graph);
  return RewriteAndRemoveDead(graph, [&](const Op& op, Rewriter& rewriter) {
    return fuser.Rewrite(op, rewriter);
  });
}

IdVector<OpId, Origin> OriginsAfterFusion(const Graph& graph) {
  const Fuser fuser(graph);
  IdVector<OpId, Origin> origins;
  for (const Op& op : graph.ops()) origins.Add(fuser.OriginAfter(op));
  return origins;
}

}  // namespace tilewright
