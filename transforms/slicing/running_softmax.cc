#include "transforms/slicing/running_softmax.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace tilewright::slicing {
namespace {

// How a value depends on the running max and sum.
struct Form {
  enum Kind : uint8_t {
    kScaled,  // Something else times exp(-max)^of_max and sum^of_sum.
    kZero,
    kMax,
    kShifted,  // Something else less the max.
    kHidden,   // Whether the row is all hidden.
    kOther,
  };
  Kind kind = kScaled;
  int of_max = 0;
  int of_sum = 0;
  bool operator==(const Form&) const = default;

  bool is_free() const { return kind == kZero || *this == Form(); }
};

class Finder {
 public:
  Finder(const Graph& graph, const Region& region)
      : graph_(graph), region_(region) {}

  std::optional<RunningSoftmax> Run() && {
    for (const Node& node : region_.nodes) {
      std::vector<Form> in;
      for (size_t i = 0; i < node.inputs.size(); ++i)
        in.push_back(node.inputs[i] < 0 ? OfWhole(node.op->operands[i])
                                        : forms_[node.inputs[i]]);
      if (node.dimension == nullptr && !OfWhole(node.value).is_free())
        return std::nullopt;
      const bool is_free = std::ranges::all_of(in, &Form::is_free);
      forms_.push_back(is_free ? Form() : Of(node, in));
      if (forms_.back().kind == Form::kOther) return std::nullopt;
      if (node.is_sink && (node.is_running || !is_free) &&
          !TakeSink(node, forms_.back()))
        return std::nullopt;
    }
    return found_;
  }

 private:
  // Whether the loop cuts a value along the softmax's rows, which lie in order.
  bool HasRows(ValueId value, int64_t axis) const {
    const Dims& shape = graph_.type(value).shape;
    return Product(DimSpan(shape).first(axis)) == rows_ &&
           Product(DimSpan(shape).subspan(axis + 1)) == 1;
  }

  Form OfWhole(ValueId value) {
    const Op& op = graph_.producer(value);
    if (op.id == found_.max || op.id == found_.sum) {
      const Form form =
          op.id == found_.max ? Form{Form::kMax} : Form{.of_sum = 1};
      return Through(op.As<op::Reduce>()->epilogue, {form});
    }
    if (absl::c_linear_search(region_.followers, op.id)) {
      const Form form = OfWhole(op.operands[0]);
      return form.is_free() ? Form{Form::kOther}
                            : Through(op.As<op::Map>()->expr, {form});
    }
    if (!IsView(op.attrs)) return {};
    if (op.Is<op::Reshape>()) return OfWhole(op.operands[0]);
    const bool is_free = std::ranges::all_of(
        op.operands, [&](ValueId id) { return OfWhole(id).is_free(); });
    return is_free ? Form() : Form{Form::kOther};
  }

  // Of the node's slices, or of the terms of its sum.
  Form Of(const Node& node, const std::vector<Form>& in) {
    const Op& op = *node.op;
    if (node.axis >= 0) {
      if (!HasRows(op.results[0], node.axis)) return {Form::kOther};
      if (const auto* map = op.As<op::Map>()) return Through(map->expr, in);
      return op.Is<op::Reshape>() || op.Is<op::Broadcast>()
                 ? in[0]
                 : Form{Form::kOther};
    }
    if (const auto* reduce = op.As<op::Reduce>();
        reduce != nullptr && reduce->fn == Fn::kAdd &&
        graph_.type(op.results[0]).elements() == rows_)
      return Through(reduce->prologue, in);
    const bool weighs_values =
        op.Is<op::Matmul>() &&
        std::ranges::all_of(std::views::drop(in, 1), &Form::is_free);
    return weighs_values ? in[0] : Form{Form::kOther};
  }

  bool TakeSink(const Node& node, const Form& terms) {
    const Op& op = *node.op;
    if (node.is_running && FoldOf(op) == Fn::kMax && !found_.max.valid()) {
      found_.max = op.id;
      rows_ = graph_.type(op.results[0]).elements();
      return IsFloat(TermTypeOf(graph_, op).dtype);
    }
    const bool is_divided = terms == Form{.of_max = 1, .of_sum = -1};
    if (node.axis >= 0 || !(is_divided || terms == Form{.of_max = 1}))
      return false;
    found_.corrected[op.id] = is_divided;
    if (!node.is_running) return true;
    return !is_divided && !std::exchange(found_.sum, op.id).valid();
  }

  Form Through(const Expr& expr, const std::vector<Form>& args) {
    if (expr.empty()) return args[0];
    std::vector<Form> forms;
    for (const Instruction& step : expr.code)
      forms.push_back(step.fn == Fn::kArg ? args[step.immediate]
                                          : Of(expr, step, forms));
    return forms.back();
  }

  Form Of(const Expr& expr, const Instruction& step,
          const std::vector<Form>& forms) {
    auto constant = [](const Instruction& one) {
      return one.fn == Fn::kConst ? Scalar{one.type, one.immediate}.ToDouble()
                                  : NAN;
    };
    if (step.fn == Fn::kConst)
      return constant(step) == 0 ? Form{Form::kZero} : Form();
    std::vector<Form> in;
    for (int i = 0; i < Info(step.fn).operands; ++i)
      in.push_back(forms[step.operands[i]]);
    if (std::ranges::all_of(in, &Form::is_free)) return {};
    const Form other{Form::kOther};
    auto either = [&](const Form& a, const Form& b) {
      if (a.kind == Form::kZero) return b.kind == Form::kScaled ? b : other;
      return a.kind == Form::kScaled && (b == a || b.kind == Form::kZero)
                 ? a
                 : other;
    };
    switch (step.fn) {
      case Fn::kCast:
        return IsFloat(step.type) ? in[0] : other;
      case Fn::kExp:
        return in[0].kind == Form::kShifted ? Form{.of_max = 1} : other;
      case Fn::kSub:
        if (in[0].is_free() && in[1].kind == Form::kMax)
          return {Form::kShifted};
        return either(in[0], in[1]);
      case Fn::kAdd:
        return either(in[0], in[1]);
      case Fn::kMul:
      case Fn::kDiv: {
        if (in[0].kind != Form::kScaled || in[1].kind != Form::kScaled)
          return other;
        const int sign = step.fn == Fn::kMul ? 1 : -1;
        return {Form::kScaled, in[0].of_max + sign * in[1].of_max,
                in[0].of_sum + sign * in[1].of_sum};
      }
      case Fn::kEq: {
        // Exporters test the max for -inf, or the weights for NaN.
        const bool tests =
            (in[0].kind == Form::kMax &&
             constant(expr.code[step.operands[1]]) == -INFINITY) ||
            (in[0].kind == Form::kScaled &&
             step.operands[0] == step.operands[1]);
        found_.guards_hidden_rows |= tests;
        return tests ? Form{Form::kHidden} : other;
      }
      case Fn::kNot:
        return in[0].kind == Form::kHidden ? in[0] : other;
      case Fn::kSelect:
        return in[0].is_free() || in[0].kind == Form::kHidden
                   ? either(in[1], in[2])
                   : other;
      default:
        return other;
    }
  }

  const Graph& graph_;
  const Region& region_;
  std::vector<Form> forms_;  // By node.
  int64_t rows_ = 0;
  RunningSoftmax found_;
};

}  // namespace

std::optional<RunningSoftmax> FindRunningSoftmax(const Graph& graph,
                                                 const Region& region) {
  return Finder(graph, region).Run();
}

}  // namespace tilewright::slicing
