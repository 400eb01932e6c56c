#include "runtime/language/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilewright {
namespace {

std::mt19937_64 RandomFor(uint64_t seed, uint64_t sequence) {
  std::seed_seq words{seed, seed >> 32, sequence};
  return std::mt19937_64(words);
}

}  // namespace

Sampler::Sampler(const GenerateOptions& options, uint64_t default_seed,
                 int64_t sequence)
    : temperature_(options.temperature.value_or(
          options.top_k || options.top_p || options.seed ? 1 : 0)),
      top_k_(options.top_k.value_or(INT64_MAX)),
      top_p_(options.top_p.value_or(1)),
      random_(RandomFor(options.seed.value_or(default_seed), sequence)) {}

int64_t Sampler::Choose(absl::Span<const float> logits) {
  if (temperature_ == 0)
    return std::ranges::max_element(logits) - logits.begin();
  std::vector<int64_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::stable_sort(tokens, std::greater(),
                           [&](int64_t token) { return logits[token]; });
  std::vector<double> sums(std::min(top_k_, std::ssize(tokens)));
  double sum = 0;
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = sum +=
        std::exp((static_cast<double>(logits[tokens[i]]) - logits[tokens[0]]) /
                 temperature_);
  const double kept = *std::ranges::lower_bound(sums, top_p_ * sum);
  // The standard's distributions differ between libraries.
  const double uniform = std::ldexp(static_cast<double>(random_() >> 11), -53);
  return tokens[std::ranges::lower_bound(sums, uniform * kept) - sums.begin()];
}

double LogProbability(absl::Span<const float> logits, int64_t token) {
  const double most = std::ranges::max(logits);
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - most);
  return logits[token] - most - std::log(sum);
}

}  // namespace tilewright
