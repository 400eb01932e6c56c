#include "runtime/language/runner.h"

#include <cmath>

#include "simulator/system/pipeline.h"

namespace tilewright {
namespace {

Tensor Ints(Dims shape, absl::Span<const int64_t> values) {
  return Tensor::FromInts({DType::kI64, std::move(shape)}, values);
}

absl::StatusOr<Tensor> LogitsOf(Device& device,
                                absl::Span<const Tensor> inputs) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, device.Run(inputs));
  if (std::ranges::all_of(outputs[0].As<float>(),
                          [](float x) { return std::isfinite(x); }))
    return outputs[0];
  return Invalid(
      "the logits are not finite. A weight may not be, or a value may have "
      "overflowed: try the precision bf16 or fp32");
}

void Add(const StepRuns& more, StepRuns& sum) {
  sum.resize(more.size());
  for (size_t stage = 0; stage < more.size(); ++stage) {
    sum[stage].resize(more[stage].size());
    std::ranges::transform(sum[stage], more[stage], sum[stage].begin(),
                           std::plus());
  }
}

}  // namespace

Runner::Runner(const LanguagePrograms& programs)
    : setup_(programs.setup),
      pool_(setup_.options.threads),
      shared_(programs.decode.shards()),
      prefill_(Simulate(programs.prefill, pool_, setup_.options.checked,
                        absl::MakeSpan(shared_))),
      decode_(Simulate(programs.decode, pool_, setup_.options.checked,
                       absl::MakeSpan(shared_))) {}

absl::Status Runner::Prefill(
    int64_t slot, absl::Span<const int64_t> ids, int64_t first_shown,
    absl::FunctionRef<void(int64_t, absl::Span<const float>)> show) {
  const int64_t chunk = setup_.chunk;
  const int64_t rows = setup_.logit_rows;
  prefill_runs_.clear();
  for (int64_t start = 0; start < std::ssize(ids); start += chunk) {
    const absl::Span<const int64_t> own = ids.subspan(start, chunk);
    // No token sees the padding, and later ones replace it in the cache.
    std::vector<int64_t> padded(own.begin(), own.end());
    padded.resize(chunk, own.back());
    // A run gives some rows of logits, so showing all takes several.
    const int64_t first =
        std::clamp<int64_t>(first_shown - start, 0, chunk - 1) / rows * rows;
    for (int64_t row = first; row < std::ssize(own); row += rows) {
      std::vector<Tensor> inputs = {Ints({1, chunk}, padded),
                                    Ints({1}, {start}), Ints({}, {slot}),
                                    Ints({1}, {std::ssize(ids)})};
      if (rows < chunk) inputs.push_back(Ints({}, {row}));
      ABSL_ASSIGN_OR_RETURN(const Tensor logits, LogitsOf(*prefill_, inputs));
      const int64_t width = logits.shape()[1];
      for (int64_t i = std::max(row, first_shown - start);
           i < std::min(row + rows, std::ssize(own)); ++i)
        show(start + i, logits.As<float>().subspan((i - row) * width, width));
    }
    Add(prefill_->step_runs(), prefill_runs_);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Runner::Decode(absl::Span<const int64_t> ids,
                                      absl::Span<const int64_t> positions) {
  const int64_t batch = setup_.batch();
  std::vector<int64_t> lengths(positions.begin(), positions.end());
  for (int64_t& length : lengths) ++length;
  ABSL_ASSIGN_OR_RETURN(
      Tensor logits,
      LogitsOf(*decode_, {Ints({batch, 1}, ids), Ints({batch}, positions),
                          Ints({}, {0}), Ints({batch}, lengths)}));
  decode_runs_ = decode_->step_runs();
  return logits;
}

}  // namespace tilewright
