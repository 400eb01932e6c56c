#include "runtime/training/epochs.h"

#include <algorithm>
#include <random>
#include <utility>

#include "support/text.h"

namespace tilewright {
namespace {

absl::StatusOr<int64_t> CountSamples(const TensorMap& data) {
  if (data.empty()) return Invalid("there is no data");
  const auto& [first_name, first] = *data.begin();
  for (const auto& [name, tensor] : data) {
    if (tensor.shape().empty())
      return Invalid("the data ", Quoted(name), " has no axis of samples");
    if (tensor.shape()[0] != first.shape()[0]) {
      return Invalid("the data ", Quoted(name), " has ", tensor.shape()[0],
                     " samples, but ", Quoted(first_name), " has ",
                     first.shape()[0]);
    }
  }
  return first.shape()[0];
}

// std::shuffle differs between libraries, which would change a resumed run.
Dims Shuffled(int64_t samples, uint64_t seed, int64_t epoch) {
  std::seed_seq seeds{seed, seed >> 32, static_cast<uint64_t>(epoch)};
  std::mt19937_64 random(seeds);
  Dims order = Range(0, samples);
  for (int64_t i = 1; i < samples; ++i)
    std::swap(order[i], order[random() % (i + 1)]);
  return order;
}

Tensor Rows(const Tensor& all, DimSpan rows) {
  TensorType type = all.type();
  const int64_t bytes = type.bytes() / type.shape[0];
  type.shape[0] = std::ssize(rows);
  Tensor some(type);
  std::byte* next = some.mutable_data();
  for (const int64_t row : rows)
    next = std::copy_n(all.data() + row * bytes, bytes, next);
  return some;
}

}  // namespace

absl::Status TrainEpochs(TrainingSession& session, const TensorMap& data,
                         const Schedule& schedule,
                         absl::FunctionRef<bool(const Progress&)> report) {
  const TrainingOptions& options = session.training_options();
  ABSL_ASSIGN_OR_RETURN(const int64_t samples, CountSamples(data));
  const int64_t steps = samples / options.micro_batches() /
                        std::max<int64_t>(schedule.micro_batch, 1);
  if (steps == 0 || schedule.micro_batch < 1) {
    return Invalid("a step takes ", options.micro_batches(), " x ",
                   schedule.micro_batch, " samples, but the data has ",
                   samples);
  }
  const int64_t per_step = options.micro_batches() * schedule.micro_batch;
  const int64_t all_steps =
      steps * std::min(schedule.epochs, INT64_MAX / steps);
  ABSL_ASSIGN_OR_RETURN(const RandomState random, session.GetRandomState());
  ABSL_RETURN_IF_ERROR(session.CheckData(data));

  for (int64_t done = session.samples() / per_step;
       done / steps < schedule.epochs;) {
    const int64_t epoch = done / steps;
    const Dims order = Shuffled(samples, random.seed, epoch);
    double total = 0;
    for (int64_t taken = 1; done / steps == epoch; ++taken) {
      if (schedule.rate.changes()) {
        const double share = schedule.rate.ShareAt(done, all_steps);
        ABSL_ASSIGN_OR_RETURN(const OptimizerSpec optimizer,
                              WithScaledRates(options.optimizer, share));
        ABSL_RETURN_IF_ERROR(session.SetOptimizer(optimizer));
      }
      const int64_t step = done++ % steps;
      TensorMap feeds;
      for (const auto& [name, all] : data) {
        feeds[name] =
            Rows(all, DimSpan(order).subspan(step * per_step, per_step));
      }
      ABSL_ASSIGN_OR_RETURN(const StepResult result, session.Step(feeds));
      total += result.loss;
      const bool goes_on = report(
          {epoch + 1, step + 1, steps, total / static_cast<double>(taken)});
      const bool is_due = schedule.checkpoint_every > 0 &&
                          done % schedule.checkpoint_every == 0;
      if (!schedule.checkpoint.empty() &&
          (is_due || step + 1 == steps || !goes_on)) {
        ABSL_RETURN_IF_ERROR(session.SaveCheckpoint(schedule.checkpoint));
      }
      if (!goes_on) return absl::OkStatus();
    }
  }
  return absl::OkStatus();
}

}  // namespace tilewright
