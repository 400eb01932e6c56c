#include "transforms/precision/roles.h"

#include <string>

#include "transforms/bodies.h"
#include "transforms/products.h"

namespace tilewright {
namespace {

// As many as an affine map of three dimensions has.
constexpr int64_t kMaxCoordinateTerms = 4;

bool NeedsExactOperands(const Instruction& step) {
  switch (step.fn) {
    case Fn::kFloor:
    case Fn::kCeil:
    case Fn::kRound:
    case Fn::kRem:
    case Fn::kBitcast:
    case Fn::kSin:
    case Fn::kCos:
    case Fn::kTan:
      return true;
    case Fn::kCast:
      return IsInteger(step.type);
    default:
      return false;
  }
}

// The roles of an expression's arguments.
std::vector<Role> ArgumentRoles(const Expr& expr, size_t count, Role result) {
  std::vector<Role> roles(count, {.feeds = result.feeds, .read = true});
  std::vector<bool> exact(expr.code.size());
  exact.back() = result.exact;
  for (size_t at = expr.code.size(); at-- > 0;) {
    const Instruction& step = expr.code[at];
    if (!NeedsExactOperands(step) && !(exact[at] && IsFloat(step.type)))
      continue;
    if (step.fn == Fn::kArg) roles[step.immediate].exact = true;
    for (int i = 0; i < Info(step.fn).operands; ++i)
      exact[step.operands[i]] = true;
  }
  return roles;
}

std::vector<Role> ProductOperandRoles(const Graph& graph, const Op& op,
                                      Role result, Roles& roles) {
  std::vector<Role> operands = ArgumentRoles(EpilogueOrIdentity(graph, op),
                                             op.operands.size() - 1, result);
  const std::string& type = op.origin.op_type;
  const bool stays_wide =
      type.starts_with("DFT") || type.starts_with("STFT") ||
      (operands[0].exact && TermsOf(graph, op) <= kMaxCoordinateTerms);
  roles.stays_wide[op.id] = stays_wide;
  operands[0] = {.exact = stays_wide,
                 .feeds = result.feeds || !stays_wide,
                 .factor = !stays_wide,
                 .read = true};
  operands.insert(operands.begin(), Role(operands[0]));
  return operands;
}

std::vector<Role> BodyOperandRoles(const Op& op, const Roles& outer,
                                   const MayNarrow& may_narrow) {
  std::vector<Role> operands(op.operands.size(), {.read = true});
  for (const GraphRef& body : BodiesOf(op.attrs)) {
    const Roles inner =
        FindRoles(*body, BodyOutputRoles(op, outer), may_narrow);
    for (size_t i = 0; i < body->inputs().size(); ++i)
      operands[i + FirstInputOperand(op)] |= inner.values[body->inputs()[i]];
  }
  return operands;
}

std::vector<Role> OperandRoles(const Graph& graph, const Op& op, Roles& roles,
                               const MayNarrow& may_narrow) {
  Role result;
  for (const ValueId id : op.results) result |= roles.values[id];
  if (const auto* map = op.As<op::Map>())
    return ArgumentRoles(map->expr, op.operands.size(), result);
  if (IsProduct(op)) return ProductOperandRoles(graph, op, result, roles);
  if (HasBodies(op)) return BodyOperandRoles(op, roles, may_narrow);
  Role role{.exact = result.exact, .feeds = result.feeds, .read = true};
  if (IsView(op.attrs)) {
    role = result;
  } else if (op.Is<op::Attend>()) {
    role = {.feeds = true, .factor = true, .read = true};
  } else if (op.Is<op::Send>()) {
    role = kOutputRole;
  } else if (const auto* reduce = op.As<op::Reduce>()) {
    role.summed = reduce->fn == Fn::kAdd || reduce->fn == Fn::kMul;
    role.unrounded = role.read = !role.summed;
  }
  std::vector<Role> operands(op.operands.size(), role);
  return operands;
}

}  // namespace

Role& Role::operator|=(const Role& other) {
  exact |= other.exact;
  feeds |= other.feeds;
  factor |= other.factor;
  unrounded |= other.unrounded;
  summed |= other.summed;
  read |= other.read;
  kept |= other.kept;
  return *this;
}

Roles FindRoles(const Graph& graph, absl::Span<const Role> outputs,
                const MayNarrow& may_narrow) {
  Roles roles{IdVector<ValueId, Role>(graph.value_count()),
              IdVector<OpId, bool>(graph.ops().size())};
  for (size_t i = 0; i < outputs.size(); ++i)
    roles.values[graph.outputs()[i].value] |= outputs[i];
  for (int64_t at = graph.ops().size() - 1; at >= 0; --at) {
    const Op& op = graph.op(OpId(at));
    std::vector<Role> operands = OperandRoles(graph, op, roles, may_narrow);
    if (!IsView(op.attrs) && !HasBodies(op) && !may_narrow(op.origin.node)) {
      roles.stays_wide[op.id] = true;
      for (Role& role : operands) role.kept = true, role.factor = false;
    }
    for (size_t i = 0; i < operands.size(); ++i)
      roles.values[op.operands[i]] |= operands[i];
  }
  return roles;
}

std::vector<Role> BodyOutputRoles(const Op& op, const Roles& outer) {
  std::vector<Role> outputs(FirstResultOutput(op), kOutputRole);
  for (const ValueId id : op.results) {
    outputs.push_back(outer.values[id]);
    if (op.Is<op::Loop>()) outputs.back() |= kOutputRole;
  }
  return outputs;
}

}  // namespace tilewright
