#include "compiler/training/update.h"

#include <algorithm>

#include "ir/compose.h"
#include "optimizer/loss_scaling.h"

namespace tilewright {
namespace {

using Extra = TrainingSetup::Extra;

// Gives whole gradients or, for a sharded optimizer, this replica's shards.
Values AverageGradients(const TrainingSetup& setup, const Values& gradients,
                        absl::Span<const DType> sent) {
  Builder& builder = gradients[0].builder();
  if (setup.shards()) {
    builder.set_origin({"gradients", "ReduceScatter"});
    return setup.collectives.ReduceScatter(gradients, sent);
  }
  builder.set_origin({"gradients", "AllReduce"});
  return setup.collectives.AllReduce(gradients, sent);
}

// Integers are counts, which all replicas have alike.
void AverageStatistics(const TrainingSetup& setup,
                       std::vector<size_t> positions, Values& state) {
  if (setup.options.replicas == 1) return;
  std::erase_if(positions,
                [&](size_t i) { return !IsFloat(state[i].dtype()); });
  state[0].builder().set_origin({"statistics", "AllReduce"});
  Values own;
  for (const size_t i : positions) own.push_back(state[i]);
  const Values means =
      setup.collectives.AllReduce(own, std::vector(own.size(), DType::kF32));
  for (size_t i = 0; i < positions.size(); ++i)
    state[positions[i]] = Cast(means[i], own[i].dtype());
}

// Unscales the gradients and adjusts an automatic scale. Gives whether the
// update applies, if that is in doubt.
std::optional<Value> UndoLossScale(const TrainingSetup& setup,
                                   Values& gradients, Values& state) {
  if (!setup.scaling.scales()) return std::nullopt;
  Value& scale = state[setup.IndexOf(Extra::kLossScale)];
  Builder& builder = scale.builder();
  builder.set_origin({"loss scale", "LossScale"});
  Value factor = 1 / scale;
  std::optional<Value> applies;
  if (setup.scaling.automatic) {
    applies = AllFinite(gradients);
    if (setup.shards()) {
      const Value overflows = Reshape(Cast(Not(*applies), DType::kF32), {1});
      applies = Equal(Reshape(setup.collectives.Total(overflows), {}), 0);
    }
    // This makes each update wait. One that began early would hold its
    // results in f32 until the last gradient is known.
    factor = Select(*applies, factor, Like(factor, 0));
    AdjustLossScale(setup.scaling, *applies, scale,
                    state[setup.IndexOf(Extra::kCleanUpdates)]);
    Value& skipped = state[setup.IndexOf(Extra::kSkippedUpdates)];
    skipped = skipped + Cast(Not(*applies), DType::kI64);
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    builder.set_origin({setup.variables[i].name, "Unscale"});
    gradients[i] = Unscaled(gradients[i], factor);
  }
  return applies;
}

// Takes and gives whole weights, and shards of all else.
UpdateOutputs UpdateShards(const TrainingSetup& setup, UpdateInputs inputs,
                           Value replica) {
  Builder& builder = replica.builder();
  const Collectives& collectives = setup.collectives;
  std::vector<Dims> shapes;
  for (size_t i = 0; i < inputs.weights.size(); ++i) {
    builder.set_origin({setup.variables[i].name, "Shard"});
    shapes.push_back(inputs.weights[i].shape());
    inputs.weights[i] = collectives.OwnShard(inputs.weights[i], replica);
  }
  // No two replicas round the same element, so they need not round alike.
  if (inputs.rounding_key) {
    inputs.rounding_key =
        Apply(Fn::kRandom, {*inputs.rounding_key, Cast(replica, DType::kU64)});
  }
  inputs.sharding = {
      .zero_padding =
          [&](Value shard, int64_t elements) {
            return collectives.ZeroPadding(shard, elements, replica);
          },
      .total = [&](Value vector) { return collectives.Total(vector); }};
  UpdateOutputs next = setup.optimizer.Update(builder, inputs);
  builder.set_origin({"weights", "AllGather"});
  if (builder.ok()) next.weights = collectives.AllGather(next.weights, shapes);
  return next;
}

}  // namespace

std::optional<Value> RoundingKey(const TrainingSetup& setup,
                                 const Values& state, Rounding stream) {
  if (!setup.options.stochastic_rounding) return std::nullopt;
  const Value seed = state[setup.IndexOf(Extra::kSeed)];
  // Dropout's keys count up from zero, and these down.
  const Scalar number =
      Scalar::FromInt(seed.dtype(), -1 - static_cast<int64_t>(stream));
  const Value own = Apply(Fn::kRandom, {seed, Full(seed.builder(), number)});
  return Apply(Fn::kRandom, {own, state[setup.IndexOf(Extra::kRandomCounter)]});
}

Value ReplicaOf(const TrainingSetup& setup, const Values& state) {
  return Reshape(state[setup.IndexOf(Extra::kReplica)], {});
}

Value Unscaled(Value gradient, Value factor) {
  const DType type = WideType(gradient.dtype());
  return Cast(gradient, type) * Cast(factor, type);
}

void AddUpdate(const TrainingSetup& setup, const BatchResult& batch,
               const Values& before, Values& state) {
  Builder& builder = state[0].builder();
  if (!builder.ok()) return;
  Values gradients = batch.gradients;
  // Alone, a replica divides late, where that joins the update and needs no
  // copy.
  auto take_means = [&] {
    for (size_t i = 0; setup.options.accumulation > 1 && i < gradients.size();
         ++i) {
      builder.set_origin({setup.variables[i].name, "Accumulate"});
      gradients[i] =
          gradients[i] / static_cast<double>(setup.options.accumulation);
    }
  };
  if (setup.options.replicas > 1) {
    take_means();
    gradients = AverageGradients(setup, gradients, batch.sent);
  }
  AverageStatistics(setup, batch.statistics, state);
  const std::optional<Value> applies = UndoLossScale(setup, gradients, state);
  if (setup.options.replicas == 1) take_means();
  const auto own_state = state.begin() + std::ssize(setup.variables);
  Value& updates = state[setup.IndexOf(Extra::kUpdates)];
  const UpdateInputs inputs{
      .weights = {state.begin(), state.begin() + std::ssize(gradients)},
      .gradients = gradients,
      .state = {own_state, own_state + std::ssize(setup.optimizer.state())},
      .hyper_parameters = state[setup.IndexOf(Extra::kHyperParameters)],
      .updates = updates,
      .applies = applies,
      .rounding_key = RoundingKey(setup, state, Rounding::kOfUpdates)};
  const UpdateOutputs next =
      setup.shards() ? UpdateShards(setup, inputs, ReplicaOf(setup, state))
                     : setup.optimizer.Update(builder, inputs);
  // As in PyTorch, a weight with no gradient doesn't even decay.
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (batch.reached[i]) state[i] = next.weights[i];
  }
  std::ranges::copy(next.state, own_state);
  builder.set_origin(BatchLoop());
  updates = applies ? updates + Cast(*applies, DType::kI64) : updates + 1;
  if (!applies) return;
  for (const size_t i : batch.statistics) {
    builder.set_origin({setup.variables[i].name, "Statistic"});
    state[i] = Select(*applies, state[i], before[i]);
  }
}

}  // namespace tilewright
