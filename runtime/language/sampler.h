// Chooses tokens from logits, on the host.

#pragma once

#include <random>

#include "runtime/language/language_options.h"

namespace tilewright {

// For one sequence. What it draws depends only on the seed and on `sequence`.
class Sampler {
 public:
  Sampler(const GenerateOptions& options, uint64_t default_seed,
          int64_t sequence);

  // No logit may be NaN. Of equal ones, the first counts as the likelier.
  int64_t Choose(absl::Span<const float> logits);

 private:
  double temperature_;
  int64_t top_k_;
  double top_p_;
  std::mt19937_64 random_;
};

// The logarithm of the probability that `logits` give to `token`.
double LogProbability(absl::Span<const float> logits, int64_t token);

}  // namespace tilewright
