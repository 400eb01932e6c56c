#include "transforms/precision/mix_precision.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "ir/compose.h"
#include "transforms/bodies.h"
#include "transforms/precision/hazards.h"
#include "transforms/precision/retype.h"
#include "transforms/precision/roles.h"
#include "transforms/products.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

constexpr DType kWide = DType::kF32;

// A larger window could overflow before its sum is divided.
constexpr int64_t kMaxNarrowTaps = 16;
// From this size on, a narrow expression saves more than the step costs that
// casts a bias or a gain for it.
constexpr int64_t kWorthACast = int64_t{1} << 18;

// What is known of a value of the old graph.
struct Facts {
  DType stored = kWide;
  Hazard hazard = Hazard::kNone;
  bool is_activation = false;  // It comes from a product, or from 16 bits.
  bool is_flexible = false;    // A constant that either type can hold.
  // How many elements it has before it is broadcast, if it is.
  std::optional<int64_t> repeats;
};

// Whether a loop's body only replaces rows of a value that it carries.
bool IsStack(const Graph& body, size_t position) {
  auto unshaped = [&](ValueId id) {
    while (body.producer(id).Is<op::Reshape>())
      id = body.producer(id).operands[0];
    return id;
  };
  const Op& op = body.producer(unshaped(body.outputs()[position].value));
  const auto* scatter = op.As<op::Scatter>();
  return scatter != nullptr && !scatter->fn &&
         unshaped(op.operands[0]) == body.inputs()[position];
}

// Builds the mixed form of one graph, up to its outputs.
class Mixer {
 public:
  Mixer(const Graph& graph, DType narrow, const MayNarrow& may_narrow,
        absl::Span<const Facts> inputs, absl::Span<const Role> outputs)
      : graph_(graph),
        narrow_(narrow),
        may_narrow_(may_narrow),
        roles_(FindRoles(graph, outputs, may_narrow)),
        only_multiplied_(OnlyMultiplied(graph)),
        facts_(graph.value_count()),
        values_(graph.value_count()),
        narrowed_(graph.value_count()) {
    size_t next_input = 0;
    for (const Op& op : graph.ops()) {
      builder_.set_origin(op.origin);
      if (const auto* input = op.As<op::Input>()) {
        const Facts& facts = inputs[next_input++];
        Set(op,
            {builder_.Input(input->name, {facts.stored, input->type.shape},
                            input->role)},
            facts);
      } else {
        Add(op);
      }
      if (!builder_.ok()) break;
    }
  }

  const Facts& output(size_t i) const {
    return facts_[graph_.outputs()[i].value];
  }

  // Gives the first outputs these types, and the others those that they have.
  absl::StatusOr<Graph> Finish(absl::Span<const DType> types) {
    for (size_t i = 0; builder_.ok() && i < graph_.outputs().size(); ++i) {
      const auto& [name, id] = graph_.outputs()[i];
      builder_.set_origin(graph_.producer(id).origin);
      builder_.AddOutput(name,
                         i < types.size() ? As(id, types[i]) : values_[id]);
    }
    return builder_.Finish();
  }

 private:
  DType OldType(ValueId id) const { return graph_.type(id).dtype; }
  bool IsNarrow(ValueId id) const { return facts_[id].stored == narrow_; }

  void Set(const Op& op, const Values& results, const Facts& facts) {
    for (size_t i = 0; i < results.size(); ++i)
      Set(op.results[i], results[i], facts);
  }

  void Set(ValueId id, Value value, Facts facts) {
    facts.stored = value.dtype();
    if (OldType(id) != kWide) facts.hazard = Hazard::kNone;
    facts_[id] = facts;
    values_[id] = value;
  }

  // A narrow copy is made once, before any view of it. A wide one is made for
  // each use, so that it doesn't stay in memory.
  Value As(ValueId id, DType type) {
    if (facts_[id].stored != kWide || type != narrow_)
      return Cast(values_[id], type);
    if (narrowed_[id] != Value()) return narrowed_[id];
    const Op& op = graph_.producer(id);
    if (const auto* constant = op.As<op::Constant>()) {
      narrowed_[id] = builder_.Constant(Converted(constant->value, narrow_));
    } else if (IsView(op.attrs)) {
      const Values results = AddView(op, narrow_);
      for (size_t i = 0; i < op.results.size(); ++i)
        narrowed_[op.results[i]] = builder_.ok() ? results[i] : values_[id];
    } else {
      narrowed_[id] = Cast(values_[id], narrow_);
    }
    return narrowed_[id];
  }

  Values AddView(const Op& op, DType type) {
    Values operands;
    for (const ValueId id : op.operands) operands.push_back(As(id, type));
    return builder_.AddMulti(RetypedView(op.attrs, type), operands);
  }

  // The facts of a result that is made of the operands' elements.
  Facts Joint(const Op& op) const {
    Facts joint;
    for (const ValueId id : op.operands) {
      joint.hazard = std::max(joint.hazard, facts_[id].hazard);
      joint.is_activation |= facts_[id].is_activation;
    }
    return joint;
  }

  // The type in which the f32 operands can meet with no loss.
  DType CommonType(const Op& op) const {
    const bool is_narrow =
        std::ranges::any_of(op.operands,
                            [&](ValueId id) { return IsNarrow(id); }) &&
        std::ranges::all_of(op.operands, [&](ValueId id) {
          return facts_[id].stored != kWide || facts_[id].is_flexible;
        });
    return is_narrow ? narrow_ : kWide;
  }

  void Add(const Op& op) {
    if (const auto* constant = op.As<op::Constant>())
      return AddConstant(op, constant->value);
    if (IsView(op.attrs)) return AddView(op);
    if (op.Is<op::Map>() || IsProduct(op)) return AddExpression(op);
    if (const auto* unpack = op.As<op::Unpack>())
      return AddUnpack(op, unpack->how);
    if (const auto* branch = op.As<op::If>()) return AddIf(op, *branch);
    if (const auto* loop = op.As<op::Loop>()) return AddLoop(op, *loop);
    Facts facts = Joint(op);
    DType type = CommonType(op);
    if (Accumulates(op)) {
      facts.hazard = std::max(facts.hazard, Hazard::kRange);
      type = kWide;
    } else if (op.Is<op::Attend>()) {
      type = roles_.stays_wide[op.id] ? kWide : narrow_;
      facts = {.is_activation = true};
    } else if (op.Is<op::Reduce>()) {
      facts.hazard = Hazard::kContagious;
    } else if (op.Is<op::Scatter>() && IsNarrow(op.operands[0]) &&
               facts.hazard == Hazard::kNone &&
               !roles_.values[op.results[0]].exact) {
      type = narrow_;  // Rather than copy the whole table.
    }
    Values operands;
    for (const ValueId id : op.operands)
      operands.push_back(OldType(id) == kWide ? As(id, type) : values_[id]);
    Set(op, builder_.AddMulti(op.attrs, operands), facts);
  }

  void AddUnpack(const Op& op, Unpacking how) {
    Values operands;
    for (const ValueId id : op.operands) operands.push_back(values_[id]);
    if (how.scales) how.scales->type = operands[1].dtype();
    if (how.zeros) how.zeros->type = operands.back().dtype();
    const Facts facts{.is_activation = true};
    if (how.to == kWide && Rounds(roles_.values[op.results[0]], facts))
      how.to = narrow_;
    Set(op, builder_.AddMulti(op::Unpack{how}, operands), facts);
  }

  static bool Accumulates(const Op& op) {
    std::optional<Fn> fn;
    if (const auto* reduce = op.As<op::Reduce>()) fn = reduce->fn;
    if (const auto* scan = op.As<op::Scan>()) fn = scan->fn;
    if (const auto* scatter = op.As<op::Scatter>()) fn = scatter->fn;
    if (const auto* window = op.As<op::Window>();
        window != nullptr && Product(window->sizes) > kMaxNarrowTaps) {
      fn = window->fn;
    }
    return fn == Fn::kAdd || fn == Fn::kMul;
  }

  void AddConstant(const Op& op, const Parameter& tensor) {
    const Role& role = roles_.values[op.results[0]];
    Facts facts;
    if (tensor.dtype() == kWide) {
      // A conv or matmul rounds its operands whatever their range, so there is
      // no need to read those.
      if (!only_multiplied_[op.results[0]] || IsSmall(tensor.type()))
        facts.hazard = HazardOf(LargestFinite(tensor), narrow_);
      facts.is_flexible =
          facts.hazard == Hazard::kNone && !role.exact && !role.kept;
    }
    // A small one is stored in whichever types its users want.
    facts.is_activation =
        facts.is_flexible && role.feeds && !IsSmall(tensor.type());
    Set(op,
        {builder_.Constant(facts.is_activation ? Converted(tensor, narrow_)
                                               : tensor)},
        facts);
  }

  void AddView(const Op& op) {
    const ValueId first = op.operands[0];
    Facts facts = op.Is<op::Concat>() ? Joint(op) : facts_[first];
    DType type = OldType(first) == kWide ? CommonType(op) : OldType(first);
    if (op.Is<op::Broadcast>() && !facts.repeats)
      facts.repeats = graph_.type(first).elements();
    if (const auto* pad = op.As<op::Pad>(); pad && pad->value.type == kWide) {
      const Hazard own = HazardOf(LargestFinite(Tensor(pad->value)), narrow_);
      facts.hazard = std::max(facts.hazard, own);
      if (own != Hazard::kNone) {
        facts.is_flexible = false;
        type = kWide;
      }
    }
    Set(op, AddView(op, type), facts);
  }

  // Whether an expression can run in 16 bits. `rounds` says that its result
  // would be stored in them in any case.
  bool RunsNarrow(const Op& op, const Expr& expr, absl::Span<const Facts> args,
                  bool rounds) const {
    const Role& role = roles_.values[op.results[0]];
    // After the last product, a factor may be a learning rate or a loss scale.
    if (role.exact || roles_.stays_wide[op.id] || (role.summed && !role.read) ||
        !IsPlain(expr, narrow_, /*scaling=*/role.feeds)) {
      return false;
    }
    const bool casts_parameters =
        rounds && graph_.type(op.results[0]).elements() >= kWorthACast;
    return std::ranges::count(args, narrow_, &Facts::stored) > 0 &&
           std::ranges::all_of(args, [&](const Facts& arg) {
             return arg.hazard == Hazard::kNone &&
                    (arg.stored != kWide || arg.is_flexible ||
                     (casts_parameters && arg.repeats > 1));
           });
  }

  // A map, or a product and its epilogue.
  void AddExpression(const Op& op) {
    const bool is_product = IsProduct(op);
    const Expr expr =
        is_product ? EpilogueOrIdentity(graph_, op) : op.As<op::Map>()->expr;
    const auto own = absl::MakeSpan(op.operands).subspan(is_product ? 2 : 0);
    Values operands;
    std::vector<Facts> args;
    if (is_product) {
      const bool stays_wide = roles_.stays_wide[op.id];
      for (const ValueId id : {op.operands[0], op.operands[1]}) {
        operands.push_back(As(
            id, OldType(id) == kWide && !stays_wide ? narrow_ : OldType(id)));
      }
      args.push_back({ProductType(operands[0].dtype()),
                      stays_wide ? Hazard::kRange : Hazard::kNone,
                      !stays_wide});
    }
    for (const ValueId id : own) args.push_back(facts_[id]);

    Facts facts{.is_activation = std::ranges::count(expr.code, narrow_,
                                                    &Instruction::type) > 0};
    std::vector<Hazard> hazards;
    for (const Facts& arg : args) {
      facts.is_activation |= arg.is_activation;
      const bool is_statistic = arg.repeats && arg.hazard == Hazard::kRange;
      hazards.push_back(is_statistic ? Hazard::kNone : arg.hazard);
    }
    facts.hazard = HazardOf(expr, hazards, narrow_);
    const bool rounds = Rounds(roles_.values[op.results[0]], facts);
    const DType compute = RunsNarrow(op, expr, args, rounds) ? narrow_ : kWide;
    auto retype = [&](DType type) { return type == kWide ? compute : type; };
    const DType result =
        expr.type() == kWide && rounds ? narrow_ : retype(expr.type());
    if (result == narrow_) facts.hazard = Hazard::kNone;

    std::vector<DType> types;
    if (is_product) types.push_back(args[0].stored);
    for (const ValueId id : own) {
      operands.push_back(
          As(id, compute == kWide ? facts_[id].stored : retype(OldType(id))));
      types.push_back(operands.back().dtype());
    }
    Expr mixed = Retyped(expr, types, retype, result);
    const bool is_bare = types.size() == 1 && mixed == Expr::Identity(types[0]);
    if (is_bare && !is_product) return Set(op, operands, facts);
    if (is_bare) mixed = {};
    Set(op,
        builder_.AddMulti(is_product ? WithEpilogue(op, std::move(mixed))
                                     : op::Map{std::move(mixed)},
                          operands),
        facts);
  }

  // Whether a value that is computed in f32 is stored in 16 bits.
  static bool Rounds(const Role& role, const Facts& facts) {
    if (role.exact || role.kept || role.unrounded || !role.read) return false;
    return role.factor ||
           (role.feeds && facts.is_activation && facts.hazard == Hazard::kNone);
  }

  // The facts of a body's input that no trip changes. Weights are cast outside.
  Facts Passed(ValueId id) const {
    Facts facts = facts_[id];
    const Role& role = roles_.values[id];
    if (facts.stored == kWide && !role.exact && !role.kept && role.read &&
        ((role.factor && !role.unrounded) ||
         (facts.is_flexible && role.feeds))) {
      facts.stored = narrow_;
      facts.hazard = Hazard::kNone;
    }
    facts.is_flexible = false;
    return facts;
  }

  GraphRef FinishBody(Mixer& body, absl::Span<const DType> types) {
    absl::StatusOr<Graph> graph = body.Finish(types);
    builder_.Fail(graph.status());
    return std::make_shared<Graph>(std::move(graph).value_or(Graph()));
  }

  // `inputs` describes the operands after the condition.
  void AddWithBodies(const Op& op, OpAttrs attrs,
                     absl::Span<const Facts> inputs,
                     absl::Span<const Facts> results) {
    Values operands = {values_[op.operands[0]]};
    for (size_t i = 0; i < inputs.size(); ++i) {
      // A narrow copy belongs to its tensor, and not to the loop that reads it.
      const Op& maker = graph_.producer(op.operands[i + 1]);
      const auto* input = maker.As<op::Input>();
      const bool is_named = input != nullptr && !input->name.empty();
      builder_.set_origin({is_named ? input->name : maker.origin.node, "Cast"});
      operands.push_back(As(op.operands[i + 1], inputs[i].stored));
    }
    builder_.set_origin(op.origin);
    const Values added = builder_.AddMulti(std::move(attrs), operands);
    for (size_t i = 0; i < added.size(); ++i) {
      Set(op.results[i], added[i],
          {.hazard = results[i].hazard,
           .is_activation = results[i].is_activation});
    }
  }

  void AddIf(const Op& op, const op::If& branch) {
    std::vector<Facts> inputs;
    for (const ValueId id : absl::MakeSpan(op.operands).subspan(1))
      inputs.push_back(Passed(id));
    const std::vector<Role> roles = BodyOutputRoles(op, roles_);
    Mixer yes(*branch.then_body, narrow_, may_narrow_, inputs, roles);
    Mixer no(*branch.else_body, narrow_, may_narrow_, inputs, roles);
    std::vector<Facts> results;
    std::vector<DType> types;
    for (size_t i = 0; i < op.results.size(); ++i) {
      const Facts& a = yes.output(i);
      const Facts& b = no.output(i);
      results.push_back({.hazard = std::max(a.hazard, b.hazard),
                         .is_activation = a.is_activation || b.is_activation});
      const DType old = OldType(op.results[i]);
      types.push_back(old == kWide && Rounds(roles[i], results[i]) ? narrow_
                                                                   : old);
    }
    AddWithBodies(op, op::If{FinishBody(yes, types), FinishBody(no, types)},
                  inputs, results);
  }

  void AddLoop(const Op& op, const op::Loop& loop) {
    const size_t carried = op.results.size();
    std::vector<Facts> inputs = {{.stored = DType::kI64}};
    for (size_t i = 1; i < op.operands.size(); ++i) {
      const ValueId id = op.operands[i];
      if (i > carried) {
        inputs.push_back(Passed(id));
        continue;
      }
      const bool is_narrow_stack =
          OldType(id) == kWide && IsStack(*loop.body, i) &&
          !roles_.values[id].exact && facts_[id].hazard == Hazard::kNone &&
          Rounds(roles_.values[op.results[i - 1]], {.is_activation = true});
      inputs.push_back({is_narrow_stack ? narrow_ : OldType(id),
                        facts_[id].hazard, facts_[id].is_activation});
    }
    while (!TryLoop(op, loop, inputs)) {
    }
  }

  // Fails if a narrow stack turns out to get rows that need f32, and widens it.
  bool TryLoop(const Op& op, const op::Loop& loop, std::vector<Facts>& inputs) {
    Mixer body(*loop.body, narrow_, may_narrow_, inputs,
               BodyOutputRoles(op, roles_));
    bool holds = true;
    std::vector<Facts> results;
    std::vector<DType> types = {DType::kBool};
    for (size_t i = 1; i <= op.results.size(); ++i) {
      if (inputs[i].stored == narrow_ && body.output(i).stored == kWide) {
        inputs[i].stored = kWide;
        holds = false;
      }
      results.push_back(body.output(i));
      types.push_back(inputs[i].stored);
    }
    if (!holds) return false;
    AddWithBodies(op, op::Loop{loop.trips, FinishBody(body, types)},
                  absl::MakeSpan(inputs).subspan(1), results);
    return true;
  }

  const Graph& graph_;
  const DType narrow_;
  const MayNarrow& may_narrow_;
  const Roles roles_;
  const IdVector<ValueId, bool> only_multiplied_;
  Builder builder_;
  IdVector<ValueId, Facts> facts_;
  IdVector<ValueId, Value> values_;    // As stored.
  IdVector<ValueId, Value> narrowed_;  // Copies of those that are stored wide.
};

}  // namespace

absl::StatusOr<Graph> MixPrecision(const Graph& graph, DType narrow,
                                   std::optional<size_t> results,
                                   const MayNarrow& may_narrow) {
  std::vector<Facts> inputs;
  for (const ValueId id : graph.inputs()) {
    const DType type = graph.type(id).dtype;
    inputs.push_back({.stored = type, .is_activation = IsHalf(type)});
  }
  std::vector<DType> types;
  for (size_t i = 0; i < results.value_or(graph.outputs().size()); ++i)
    types.push_back(graph.type(graph.outputs()[i].value).dtype);
  Mixer mixer(graph, narrow, may_narrow, inputs,
              std::vector(types.size(), kOutputRole));
  ABSL_ASSIGN_OR_RETURN(const Graph mixed, mixer.Finish(types));
  return RemoveDead(mixed);
}

}  // namespace tilewright
