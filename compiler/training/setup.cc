#include "compiler/training/setup.h"

#include <algorithm>
#include <utility>

#include "absl/strings/strip.h"
#include "compiler/training/losses.h"
#include "optimizer/loss_scaling.h"
#include "support/arithmetic.h"
#include "support/suggestion.h"
#include "support/text.h"
#include "transforms/precision/retype.h"

namespace tilewright {
namespace {

using Names = std::vector<std::string>;

bool MatchesAny(const Names& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& one) {
    return one == name || MatchesGlob(one, name);
  });
}

// Gives the variables, with those that train first, and how many those are.
absl::StatusOr<std::pair<std::vector<Initializer>, int64_t>> ChooseVariables(
    const TrainableModel& model, const TrainingOptions& options) {
  Names candidates;
  std::vector<Initializer> trained;
  std::vector<Initializer> others;
  for (const Initializer& one : model.initializers()) {
    if (one.value.elements() == 0) continue;
    if (!IsFloat(one.value.dtype())) {
      if (one.role == Initializer::Role::kStatistic) others.push_back(one);
      continue;
    }
    candidates.push_back(one.name);
    // A glob doesn't make a statistic or a setting trainable, but its name
    // does.
    const bool is_weight = one.role == Initializer::Role::kWeight;
    const bool is_chosen =
        !options.trainable ? is_weight
        : is_weight ? MatchesAny(*options.trainable, one.name)
                    : std::ranges::count(*options.trainable, one.name) > 0;
    if (is_chosen && !MatchesAny(options.frozen, one.name)) {
      trained.push_back(one);
    } else if (one.role != Initializer::Role::kOther) {
      others.push_back(one);
    }
  }
  for (const Names& patterns :
       {options.trainable.value_or(Names()), options.frozen}) {
    for (const std::string& pattern : patterns) {
      if (std::ranges::none_of(candidates, [&](const std::string& name) {
            return MatchesAny({pattern}, name);
          })) {
        return Invalid("no weight matches ", Quoted(pattern),
                       Suggestion(pattern, candidates));
      }
    }
  }
  for (const std::string& pattern : options.trainable.value_or(Names())) {
    auto chooses = [&](const Initializer& one) {
      return one.name == pattern || (one.role == Initializer::Role::kWeight &&
                                     MatchesGlob(pattern, one.name));
    };
    if (std::ranges::none_of(model.initializers(), chooses)) {
      return Invalid(Quoted(pattern),
                     " matches only scalars, statistics or settings, which "
                     "train only by their full names");
    }
  }
  const int64_t count = std::ssize(trained);
  if (count == 0) {
    return Invalid("there is no weight to train",
                   options.frozen.empty() && !candidates.empty()
                       ? ". These train if they are named as trainable: " +
                             QuotedList(candidates)
                       : "");
  }
  trained.insert(trained.end(), others.begin(), others.end());
  return std::pair(std::move(trained), count);
}

absl::StatusOr<AnchorTarget> Resolve(const TrainableModel& model,
                                     const TrainingOptions& options,
                                     const std::string& name,
                                     const Anchor& anchor) {
  if (anchor.kind == Anchor::Kind::kEveryN &&
      (anchor.n < 1 || options.batches_per_step % anchor.n != 0)) {
    return Invalid("its n of ", anchor.n, " does not divide the ",
                   options.batches_per_step, " batches of a step");
  }
  using Kind = AnchorTarget::Kind;
  absl::Status own = model.CheckTensor(name);
  if (own.ok()) return AnchorTarget{name, anchor, Kind::kTensor, name};
  if (name == "loss") return AnchorTarget{name, anchor, Kind::kLoss};
  std::string_view tensor = name;
  if (!absl::ConsumePrefix(&tensor, GradientName(""))) return own;
  ABSL_RETURN_IF_ERROR(model.CheckTensor(tensor));
  return AnchorTarget{name, anchor, Kind::kGradient, std::string(tensor)};
}

// Takes the frozen weights that the options pack out of `variables`.
std::vector<Initializer> TakePacked(std::vector<Initializer>& variables,
                                    int64_t trained, const Options& common) {
  const auto packed = std::stable_partition(
      variables.begin() + trained, variables.end(),
      [&](const Initializer& one) {
        const std::optional<Packing>* asked =
            LastMatch(common.weights, one.name);
        return one.role != Initializer::Role::kWeight ||
               one.value.type().rank() < 2 ||
               !(asked != nullptr ? asked->has_value()
                                  : common.has_block_floats());
      });
  std::vector<Initializer> taken(packed, variables.end());
  variables.erase(packed, variables.end());
  return taken;
}

// Applies `master_weights`, and refuses options that would do nothing.
absl::Status StoreWeights(absl::Span<Initializer> weights,
                          const TrainingOptions& options, DType activations) {
  const bool has_halves =
      IsHalf(activations) ||
      std::ranges::any_of(weights, [](const Initializer& one) {
        return IsHalf(one.value.dtype());
      });
  if (!options.master_weights && !has_halves) {
    return Invalid(
        "without master weights, the model or the precision must be narrower "
        "than fp32");
  }
  if (options.stochastic_rounding && !has_halves &&
      !IsHalf(options.optimizer_state)) {
    return Invalid(
        "stochastic rounding has nothing to round: the model, the precision or "
        "the optimizer's state must be narrower than fp32");
  }
  for (Initializer& one : weights) {
    if (options.master_weights || one.value.dtype() != DType::kF32) continue;
    if (LargestFinite(one.value) > Scalar::Highest(activations).ToDouble()) {
      return Invalid(Quoted(one.name), " is too large for ", activations,
                     ", so it needs master weights");
    }
    one.value = Converted(one.value, activations);
  }
  return absl::OkStatus();
}

// The forward pass reads a master weight where the precision is not the
// weight's own type, and a replica has only a shard of that.
absl::Status CheckShardable(absl::Span<const NamedType> weights,
                            const TrainingOptions& options,
                            std::optional<Precision> precision) {
  if (!precision || !options.master_weights) return absl::OkStatus();
  for (const auto& [name, type] : weights) {
    if (!IsHalf(type.dtype) || type.dtype == ActivationType(*precision))
      continue;
    return Invalid("the optimizer cannot be sharded: ", Quoted(name), " is ",
                   type.dtype, ", so computing in ", ActivationType(*precision),
                   " needs all of its master copy on each replica. Leave the "
                   "precision out, or give the model f32 weights");
  }
  return absl::OkStatus();
}

// Large enough that a hop spends a fifth of its time on latency, unless that
// would take much of the chip's memory.
int64_t BucketBytes(const Target& target, int64_t replicas) {
  const double slice =
      4 * target.link_latency_seconds() * target.link_bytes_per_second();
  const double memory = static_cast<double>(target.tiles()) *
                        static_cast<double>(target.tile_bytes());
  return static_cast<int64_t>(
      std::min(slice * static_cast<double>(replicas), memory / 64));
}

Names WarningsOf(const TrainingSetup& setup, const Options& common) {
  Names warnings;
  for (const NamedType& weight : setup.optimizer.weights()) {
    if (!weight.name.starts_with("onnx::")) continue;
    warnings.push_back(absl::StrCat(
        "the weight ", Quoted(weight.name),
        " was made by PyTorch's exporter, whose folding unties shared weights "
        "and removes batch norms. To train the model as it is "
        "in PyTorch, export with training=TrainingMode.TRAINING and "
        "do_constant_folding=False"));
    break;
  }
  Names untrained;
  for (const Initializer& one : setup.trainable.initializers()) {
    if (one.may_be_weight && !setup.options.trainable &&
        !setup.IsFrozen(one.name))
      untrained.push_back(one.name);
  }
  if (!untrained.empty()) {
    warnings.push_back(absl::StrCat(
        "scalars and Constant nodes don't train by default, which leaves out ",
        QuotedList(untrained),
        ". Name each that is a parameter as trainable, beside \"*\", and the "
        "others as frozen"));
  }
  if (const std::optional<DType> asked = common.conv.inter_chip_partials;
      asked && *asked != setup.SentType("") &&
      common.layer_precisions.empty()) {
    warnings.push_back(
        absl::StrCat("inter_chip_partials is ", *asked,
                     ", but products of f32 sum in f32 instead"));
  }
  return warnings;
}

}  // namespace

absl::StatusOr<TrainingSetup> TrainingSetup::Create(const Model& model,
                                                    TrainingOptions options,
                                                    const Options& common) {
  const std::optional<Precision> precision = common.precision;
  for (const int64_t count : {options.batches_per_step, options.accumulation}) {
    if (count < 1 || count > kMaxLoopTrips) {
      return Invalid("batches_per_step and accumulation must be from 1 to ",
                     kMaxLoopTrips, ", not ", count);
    }
  }
  if (common.Uses(Precision::kFp8) &&
      (common.fixed_scales || !common.calibration.empty()))
    return Invalid(
        "training finds its fp8 scales in each step, so it takes "
        "neither calibration nor fixed_scales");
  const DType activations =
      ActivationType(precision.value_or(Precision::kFp32));
  const LossScaling scaling = options.loss_scaling.value_or(
      common.StoresActivationsIn(DType::kF16) ? LossScaling()
                                              : LossScaling::Fixed(1));
  ABSL_RETURN_IF_ERROR(CheckLossScaling(scaling));
  const TrainableModel trainable(model);
  ABSL_RETURN_IF_ERROR(
      InContext(trainable.CheckTensor(PredictionOf(options.loss)), "the loss"));
  std::vector<AnchorTarget> anchors;
  for (const auto& [name, anchor] : options.anchors) {
    absl::StatusOr<AnchorTarget> target =
        Resolve(trainable, options, name, anchor);
    ABSL_RETURN_IF_ERROR(
        InContext(target.status(), "the anchor " + Quoted(name)));
    anchors.push_back(*std::move(target));
  }
  ABSL_ASSIGN_OR_RETURN(auto chosen, ChooseVariables(trainable, options));
  auto& [variables, trained] = chosen;
  std::vector<Initializer> packed = TakePacked(variables, trained, common);
  ABSL_RETURN_IF_ERROR(StoreWeights(absl::MakeSpan(variables).first(trained),
                                    options, activations));
  std::vector<NamedType> weights;
  for (int64_t i = 0; i < trained; ++i)
    weights.push_back({variables[i].name, variables[i].value.type()});
  ABSL_ASSIGN_OR_RETURN(
      Optimizer optimizer,
      Optimizer::Create(options.optimizer, std::move(weights),
                        {options.optimizer_state, options.master_weights}));
  const Collectives collectives{options.replicas,
                                BucketBytes(common.target, options.replicas)};
  TrainingSetup setup{model,
                      trainable,
                      std::move(options),
                      std::move(variables),
                      std::move(optimizer),
                      std::move(anchors),
                      precision,
                      scaling,
                      collectives,
                      common,
                      std::move(packed)};
  setup.warnings = WarningsOf(setup, common);
  if (setup.shards()) {
    ABSL_RETURN_IF_ERROR(
        CheckShardable(setup.optimizer.weights(), setup.options, precision));
  }
  return setup;
}

DType TrainingSetup::TypeOf(Extra scalar) {
  if (scalar == kLossScale) return DType::kF32;
  return scalar == kSeed || scalar == kRandomCounter ? DType::kU64
                                                     : DType::kI64;
}

DType TrainingSetup::SentType(const std::string& node) const {
  // As for any partial sum, products of f32 are never narrowed.
  const bool has_half_products =
      precision
          ? IsHalf(ActivationType(types.PrecisionOf(node)))
          : std::ranges::any_of(optimizer.weights(), [](const NamedType& one) {
              return IsHalf(one.type.dtype);
            });
  if (!has_half_products) return DType::kF32;
  return ConvOptionsOf(node, types.conv, types.layer_conv)
      .inter_chip_partials.value_or(DType::kF32);
}

bool TrainingSetup::IsFrozen(const std::string& name) const {
  return MatchesAny(options.frozen, name);
}

std::vector<NamedType> TrainingSetup::State() const {
  std::vector<NamedType> state;
  for (const Initializer& variable : variables)
    state.push_back({variable.name, variable.value.type()});
  state.insert(state.end(), optimizer.state().begin(), optimizer.state().end());
  state.push_back({"hyper-parameters", optimizer.HyperParameters().type()});
  state.push_back({"updates", {TypeOf(kUpdates), {}}});
  state.push_back({"seed", {TypeOf(kSeed), {}}});
  state.push_back({"random counter", {TypeOf(kRandomCounter), {}}});
  state.push_back({"loss scale", {TypeOf(kLossScale), {}}});
  state.push_back({"clean updates", {TypeOf(kCleanUpdates), {}}});
  state.push_back({"skipped updates", {TypeOf(kSkippedUpdates), {}}});
  state.push_back({"replica", {TypeOf(kReplica), {options.replicas}}});
  return state;
}

bool TrainingSetup::IsSharded(int64_t index) const {
  return index == IndexOf(kReplica) ||
         (shards() && index >= std::ssize(variables) &&
          index < IndexOf(kHyperParameters));
}

std::vector<NamedType> TrainingSetup::DeviceState() const {
  std::vector<NamedType> state = State();
  for (int64_t i = 0; i < std::ssize(state); ++i) {
    TensorType& type = state[i].type;
    if (IsSharded(i)) type.shape = {CeilDiv(type.elements(), options.replicas)};
  }
  return state;
}

absl::StatusOr<std::vector<Tensor>> TrainingSetup::InitialState() const {
  std::vector<Tensor> state;
  for (const Initializer& variable : variables) {
    ABSL_ASSIGN_OR_RETURN(state.emplace_back(), variable.value.Read());
  }
  for (const Tensor& one : optimizer.InitialState(
           absl::MakeSpan(state).first(optimizer.weights().size()))) {
    state.push_back(one);
  }
  state.push_back(optimizer.HyperParameters());
  state.emplace_back(Scalar{TypeOf(kUpdates)});
  state.emplace_back(Scalar{TypeOf(kSeed), options.seed});
  state.emplace_back(Scalar{TypeOf(kRandomCounter)});
  state.emplace_back(Scalar::FromDouble(TypeOf(kLossScale), scaling.scale));
  state.emplace_back(Scalar{TypeOf(kCleanUpdates)});
  state.emplace_back(Scalar{TypeOf(kSkippedUpdates)});
  state.push_back(Tensor::FromInts({TypeOf(kReplica), {options.replicas}},
                                   Range(0, options.replicas)));
  return state;
}

}  // namespace tilewright
