#include "transforms/known_values.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "backend/host/evaluator.h"
#include "transforms/bodies.h"
#include "transforms/deferred_op.h"
#include "transforms/matching.h"
#include "transforms/products.h"

namespace tilewright {
namespace {

// The size of a temporary that is always affordable.
constexpr int64_t kScratchElements = int64_t{1} << 20;

// So many terms may be summed for each element that is affordable.
constexpr double kAffordableTerms = 256;

double TermsIn(const Graph& graph, const Op& op) {
  const auto* window = op.As<op::Window>();
  const int64_t each = IsProduct(op)       ? TermsOf(graph, op)
                       : window != nullptr ? Product(window->sizes)
                                           : 1;
  return static_cast<double>(each) *
         static_cast<double>(graph.type(op.results[0]).elements());
}

// Transfers must happen at run time, and a random tensor is cheaper to make
// there than to store. Packed tensors stay packed, however small.
bool StaysOnTheDevice(const Op& op) {
  const auto* map = op.As<op::Map>();
  return op.Is<op::Receive>() || op.Is<op::Send>() || op.Is<op::AllToAll>() ||
         op.Is<op::Unpack>() || op.Is<op::Attend>() ||
         (map != nullptr && map->expr.Uses(Fn::kRandom));
}

}  // namespace

KnownValues::Entry& KnownValues::EntryOf(ValueId id) {
  while (std::ssize(entries_) <= id.index()) {
    entries_.push_back({Describe(ValueId(std::ssize(entries_)))});
  }
  return entries_[id.index()];
}

KnownValues::Facts KnownValues::Describe(ValueId id) const {
  const Op& op = builder_.graph().producer(id);
  const TensorType& type = builder_.graph().type(id);
  // A loop may run for long, or for ever.
  if (op.Is<op::Input>() || HasBodies(op) || HasDataDependentShape(op.attrs) ||
      StaysOnTheDevice(op)) {
    return {};
  }
  const bool is_view = IsView(op.attrs);
  const bool generates =
      op.Is<op::Broadcast>() || op.Is<op::Iota>() || op.Is<op::Pad>();
  Facts facts{.known = true,
              .stored = op.Is<op::Constant>() ? type.bytes() : 0,
              .affordable = true,
              .linear = is_view || op.Is<op::Map>() || op.Is<op::Iota>(),
              .generated = generates,
              .tiny = IsSmall(type) && !generates &&
                      (is_view || op.Is<op::Constant>())};
  for (ValueId operand : op.operands) {
    // A map's broadcast operands are no larger than its result.
    if (op.Is<op::Map>()) operand = Unbroadcast({&builder_, operand}).id();
    const Facts& source = entries_[operand.index()].facts;
    if (!source.known) return {};
    facts.stored = is_view ? facts.stored + source.stored
                           : std::max(facts.stored, source.stored);
    facts.affordable &= source.affordable;
    facts.linear &= source.linear;
    facts.generated |= is_view && source.generated;
    facts.tiny &= source.tiny;
  }
  facts.affordable &= TermsIn(builder_.graph(), op) <=
                      kAffordableTerms * static_cast<double>(std::max(
                                             kScratchElements, facts.stored));
  facts.stored = std::min(facts.stored, type.bytes());
  facts.affordable &=
      type.elements() <= std::max(kScratchElements, facts.stored);
  facts.linear |= facts.affordable;
  return facts;
}

// An op is computed at once if it may fail, or if many like it may each read a
// small part of one derived tensor, which every one would derive again.
bool KnownValues::IsDeferred(const Op& op) {
  const TensorType& type = builder_.graph().type(op.results[0]);
  bool defers = !IsSmall(type) && op.results.size() == 1 &&
                !op.Is<op::Gather>() && !op.Is<op::Scatter>();
  for (const ValueId id : op.operands) {
    const Parameter& operand = EntryOf(id).value.value();
    if (operand.is_missing()) return true;
    defers &= operand.recipe() == nullptr ||
              operand.elements() / 8 <= type.elements();
  }
  return defers;
}

bool KnownValues::Evaluate(const Op& op) {
  if (const auto* constant = op.As<op::Constant>()) {
    EntryOf(op.results[0]).value = constant->value;
    return true;
  }
  const Graph& graph = builder_.graph();
  if (IsDeferred(op)) {
    std::vector<Parameter> operands;
    for (const ValueId id : op.operands)
      operands.push_back(EntryOf(id).value.value());
    for (const ValueId id : op.results)
      EntryOf(id).value = Deferred(graph, op, id, operands);
    return true;
  }
  std::vector<Tensor> operands;
  for (const ValueId id : op.operands) {
    Parameter& operand = EntryOf(id).value.value();
    const absl::StatusOr<Tensor> tensor = operand.Read();
    if (!tensor.ok()) return false;
    operands.push_back(*tensor);
    // Broadcasts are large to keep and quick to make again.
    if (operand.recipe() != nullptr && !graph.producer(id).Is<op::Broadcast>())
      operand = {*tensor, operand.name()};
  }
  const auto results = EvaluateOp(graph, op, operands);
  // A weight that is only rearranged or rescaled keeps its name.
  const std::string name =
      op.operands.empty() ? "" : EntryOf(op.operands[0]).value.value().name();
  for (size_t i = 0; results.ok() && i < results->size(); ++i)
    EntryOf(op.results[i]).value = {(*results)[i], name};
  return results.ok();
}

std::optional<Parameter> KnownValues::Compute(Value x) {
  auto missing = [&](ValueId id) { return !EntryOf(id).value; };
  std::vector<ValueId> stack = {x.id()};
  while (!stack.empty()) {
    const ValueId id = stack.back();
    const Op& op = builder_.graph().producer(id);
    Facts& facts = EntryOf(id).facts;
    if (!missing(id)) {
      stack.pop_back();
    } else if (facts.known && std::ranges::any_of(op.operands, missing)) {
      std::ranges::copy_if(op.operands, std::back_inserter(stack), missing);
    } else if (!facts.known || !Evaluate(op)) {
      facts = EntryOf(x.id()).facts = {};
      return std::nullopt;
    }
  }
  return EntryOf(x.id()).value;
}

Value KnownValues::AsConstant(Value x) {
  if (MadeBy<op::Constant>(x) != nullptr) return x;
  Value& constant = EntryOf(x.id()).constant;
  if (constant == Value()) {
    const std::optional<Parameter> value = Compute(x);
    constant = value ? builder_.Constant(*value) : x;
  }
  return constant;
}

}  // namespace tilewright
