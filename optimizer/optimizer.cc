#include "optimizer/optimizer.h"

#include <cmath>
#include <deque>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "optimizer/rounder.h"
#include "optimizer/rules.h"
#include "optimizer/settings.h"
#include "optimizer/step.h"
#include "support/suggestion.h"
#include "support/text.h"

namespace tilewright {
namespace {

using optimizer::Form;
using optimizer::Scalars;

// A piece of state, and how it starts.
struct Slot {
  NamedType named;
  double initial = 0;
  std::optional<int> copy_of;  // The weight that it is the master copy of.
};

// A piece of state during an update.
struct Piece {
  Value stored;  // The old one.
  Value value;   // As the rule reads and writes it.
  bool is_root;  // Whether it is stored as its square root.
};

absl::StatusOr<const optimizer::Rule*> FindRule(const std::string& kind) {
  std::vector<std::string> kinds;
  for (const optimizer::Rule& rule : optimizer::Rules()) {
    if (rule.kind == absl::AsciiStrToLower(kind)) return &rule;
    kinds.emplace_back(rule.kind);
  }
  const std::string near = Suggestion(kind, kinds);
  return Invalid(
      "there is no optimizer ", Quoted(kind),
      near.empty() ? ". There are " + absl::StrJoin(kinds, ", ") : near);
}

// Of all the elements, as a vector of one.
Value SumOfSquares(Value x) {
  return Reshape(Reduce(Fn::kAdd, x * x, Range(0, x.rank())), {1});
}

// The norms of whole tensors of so many elements, as scalars.
Values Norms(const Values& tensors, int64_t elements,
             const std::optional<Sharding>& sharding) {
  Values sums;
  for (const Value x : tensors)
    sums.push_back(
        SumOfSquares(sharding ? sharding->zero_padding(x, elements) : x));
  if (sharding) {
    const Value totals = sharding->total(Concat(sums, 0));
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      sums[i] = Slice(totals, 0, i, 1);
  }
  for (Value& sum : sums) sum = Sqrt(Reshape(sum, {}));
  return sums;
}

// For each weight, the scalar that clips its gradient, if any does.
std::vector<std::optional<Value>> ClipScales(const UpdateInputs& inputs,
                                             DType type, Scalars& scalars) {
  const Values& gradients = inputs.gradients;
  std::vector<std::optional<Value>> scales(gradients.size());
  for (const auto& [number, members] : scalars.settings().clips) {
    const Value max_norm = scalars.Get(number, Form::kPlain, type);
    Values sums;
    for (const int i : members)
      sums.push_back(SumOfSquares(Cast(gradients[i], type)));
    if (sums.empty()) continue;
    Value sum = Reduce(Fn::kAdd, Concat(sums, 0), {0});
    if (inputs.sharding) sum = inputs.sharding->total(sum);
    const Value norm = Sqrt(Reshape(sum, {}));
    const Value scale = max_norm / Max(max_norm, norm);
    for (const int i : members) scales[i] = scale;
  }
  return scales;
}

}  // namespace

struct Optimizer::Contents {
  // All that decides the graph and the state: what each thing is, by its name.
  // The cache key and the replacement check both read only this.
  std::map<std::string, std::string> Fields() const;
  // `read` gives each piece of the old state in turn.
  UpdateOutputs Update(Builder& builder, const UpdateInputs& inputs,
                       absl::FunctionRef<Value(const Slot&)> read) const;
  // Runs the rules on a scratch graph, to see what state they ask for.
  absl::Status FindState();

  OptimizerSpec spec;
  std::vector<NamedType> weights;
  OptimizerStorage storage;
  const optimizer::Rule* rule = nullptr;
  optimizer::Settings settings;
  DType widest = DType::kF32;
  std::vector<Slot> slots;
  std::vector<NamedType> state;
};

std::map<std::string, std::string> Optimizer::Contents::Fields() const {
  std::map<std::string, std::string> fields = {
      {"the kind", std::string(rule->title)},
      {"the state's type", absl::StrCat(storage.state)},
      {"master weights", storage.master_weights ? "on" : "off"}};
  for (const auto& [label, value, is_constant] : settings.numbers) {
    fields[label] = is_constant ? "the constant " + optimizer::ExactText(value)
                                : "changeable";
  }
  for (size_t i = 0; i < settings.clips.size(); ++i) {
    for (const int member : settings.clips[i].weights) {
      fields["the clip group of " + Quoted(weights[member].name)] =
          absl::StrCat("group ", i + 1);
    }
  }
  return fields;
}

UpdateOutputs Optimizer::Contents::Update(
    Builder& builder, const UpdateInputs& inputs,
    absl::FunctionRef<Value(const Slot&)> read) const {
  const Origin caller = builder.origin();
  const std::string title(rule->title);
  Scalars scalars(settings, inputs.hyper_parameters, inputs.updates,
                  {"hyper-parameters", title});
  builder.set_origin({"gradient clipping", title});
  const auto scales = ClipScales(inputs, widest, scalars);

  Rounder rounder(inputs.rounding_key);
  auto replace = [&](Value old, Value value) {
    value = rounder.Round(value, old.dtype());
    return inputs.applies ? Select(*inputs.applies, value, old) : value;
  };
  UpdateOutputs outputs;
  for (int i = 0; i < std::ssize(weights); ++i) {
    const NamedType& own = weights[i];
    builder.set_origin({own.name, title});
    const TensorType wide = {WideType(own.type.dtype), own.type.shape};
    std::deque<Piece> pieces;  // Rules hold references into it.
    auto add_state = [&](std::string_view name, Slot slot,
                         bool is_root) -> Value& {
      slot.named.name =
          absl::StrCat(is_root ? "root_" : "", name, ":", own.name);
      const Value stored = read(slot);
      const Value value = Cast(stored, wide.dtype);
      return pieces
          .emplace_back(stored, is_root ? value * value : value, is_root)
          .value;
    };
    auto next_state = [&](std::string_view name, TensorType type,
                          double initial, bool is_square) -> Value& {
      if (type.dtype == DType::kF32) type.dtype = storage.state;
      // In f16, the square of a gradient under 2e-4 is zero.
      const bool is_root = is_square && IsHalf(type.dtype);
      return add_state(name,
                       {{.type = type}, is_root ? std::sqrt(initial) : initial},
                       is_root);
    };
    Value plain = inputs.weights[i];
    const bool has_master = wide != own.type && storage.master_weights;
    Value& weight =
        has_master ? add_state("master", {{.type = wide}, 0, i}, false) : plain;
    Value gradient = Cast(inputs.gradients[i], wide.dtype);
    if (scales[i]) gradient = gradient * Cast(*scales[i], wide.dtype);
    auto norms = [&](const Values& tensors) {
      return Norms(tensors, own.type.elements(), inputs.sharding);
    };
    weight = rule->update(
        {Cast(weight, wide.dtype), gradient, i, scalars, next_state, norms});
    for (const auto& [stored, value, is_root] : pieces)
      outputs.state.push_back(replace(stored, is_root ? Sqrt(value) : value));
    outputs.weights.push_back(replace(inputs.weights[i], weight));
  }
  builder.set_origin(caller);
  return outputs;
}

absl::Status Optimizer::Contents::FindState() {
  Builder builder;
  UpdateInputs inputs{.hyper_parameters = builder.Constant(
                          optimizer::PackChangeable(settings, widest)),
                      .updates = builder.Input("updates", {DType::kI64, {}})};
  for (const auto& [name, type] : weights) {
    inputs.weights.push_back(builder.Input(name, type));
  }
  inputs.gradients = inputs.weights;
  Update(builder, inputs, [&](const Slot& slot) {
    slots.push_back(slot);
    state.push_back(slot.named);
    return builder.Input(slot.named.name, slot.named.type);
  });
  return builder.status();
}

Optimizer::Optimizer(std::shared_ptr<const Contents> contents)
    : contents_(std::move(contents)) {}

absl::StatusOr<Optimizer> Optimizer::Create(OptimizerSpec spec,
                                            std::vector<NamedType> weights,
                                            OptimizerStorage storage) {
  if (storage.state != DType::kF32 && !IsHalf(storage.state)) {
    return Invalid("an optimizer's state can be f32, f16 or bf16, not ",
                   storage.state);
  }
  auto contents = std::make_shared<Contents>();
  contents->storage = storage;
  ABSL_ASSIGN_OR_RETURN(contents->rule, FindRule(spec.kind));
  std::vector<std::string> names;
  for (const auto& [name, type] : weights) {
    if (!IsFloat(type.dtype)) {
      return Invalid(Quoted(name), " is ", type, ", but only floats can train");
    }
    if (type.dtype == DType::kF64) contents->widest = DType::kF64;
    names.push_back(name);
  }
  auto settings =
      optimizer::ResolveSettings(spec, contents->rule->parameters, names);
  ABSL_RETURN_IF_ERROR(InContext(settings.status(), contents->rule->title));
  contents->settings = *std::move(settings);
  contents->spec = std::move(spec);
  contents->weights = std::move(weights);
  ABSL_RETURN_IF_ERROR(contents->FindState());
  return Optimizer(std::move(contents));
}

absl::StatusOr<Optimizer> Optimizer::Replacement(OptimizerSpec spec) const {
  ABSL_ASSIGN_OR_RETURN(Optimizer next,
                        Create(std::move(spec), weights(), contents_->storage));
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (const auto& [name, text] : contents_->Fields()) both[name].first = text;
  for (const auto& [name, text] : next.contents_->Fields()) {
    both[name].second = text;
  }
  std::string mismatches;
  for (const auto& [name, texts] : both) {
    const auto& [before, after] = texts;
    if (before == after) continue;
    absl::StrAppend(&mismatches, "\n  ", name, " was ",
                    before.empty() ? "not set" : before, ", and is now ",
                    after.empty() ? "not set" : after);
  }
  if (mismatches.empty()) return next;
  return Invalid(
      "a new optimizer may differ from the old only in its changeable values, "
      "and an omitted value is a constant:",
      mismatches);
}

std::string Optimizer::CacheKey() const {
  return absl::StrJoin(contents_->Fields(), "\n", absl::PairFormatter(": "));
}

const OptimizerSpec& Optimizer::spec() const { return contents_->spec; }

const std::vector<NamedType>& Optimizer::weights() const {
  return contents_->weights;
}

const std::vector<NamedType>& Optimizer::state() const {
  return contents_->state;
}

std::vector<Tensor> Optimizer::InitialState(
    absl::Span<const Tensor> weights) const {
  CHECK_EQ(weights.size(), contents_->weights.size());
  std::vector<Tensor> tensors;
  for (const auto& [named, initial, copy_of] : contents_->slots) {
    const TensorType& type = named.type;
    if (copy_of) {
      tensors.push_back(
          Tensor::FromDoubles(type, weights[*copy_of].ToDoubles()));
    } else if (initial != 0) {
      tensors.push_back(Tensor::FromDoubles(
          type, std::vector<double>(type.elements(), initial)));
    } else {
      tensors.emplace_back(type);
    }
  }
  return tensors;
}

Tensor Optimizer::HyperParameters() const {
  return optimizer::PackChangeable(contents_->settings, contents_->widest);
}

UpdateOutputs Optimizer::Update(Builder& builder,
                                const UpdateInputs& inputs) const {
  if (!builder.ok()) return {inputs.weights, inputs.state};
  CHECK_EQ(inputs.weights.size(), weights().size());
  CHECK_EQ(inputs.gradients.size(), weights().size());
  CHECK_EQ(inputs.state.size(), state().size());
  size_t next = 0;
  return contents_->Update(builder, inputs,
                           [&](const Slot&) { return inputs.state[next++]; });
}

}  // namespace tilewright
