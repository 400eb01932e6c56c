#include "runtime/training/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace tilewright {

double RateSchedule::ShareAt(int64_t step, int64_t steps) const {
  if (step < warm_up)
    return static_cast<double>(step + 1) / static_cast<double>(warm_up);
  const int64_t taken = step - warm_up;
  const double done =
      static_cast<double>(taken) /
      static_cast<double>(std::max<int64_t>(1, steps - warm_up));
  const int64_t decays = taken / every;
  switch (decay) {
    case Decay::kConstant:
      break;
    case Decay::kLinear:
      return std::lerp(1.0, floor, done);
    case Decay::kCosine:
      return std::lerp(floor, 1.0, (1 + std::cos(std::numbers::pi * done)) / 2);
    case Decay::kStep:
      return std::pow(gamma, decays);
  }
  return 1;
}

absl::Status ParseDecay(std::string_view text, RateSchedule& schedule) {
  using enum RateSchedule::Decay;
  const std::vector<std::string_view> parts = absl::StrSplit(text, ':');
  auto read_share = [](std::string_view part, double& share) {
    return absl::SimpleAtod(part, &share) && share >= 0 && share <= 1;
  };
  bool is_valid = text == "constant";
  schedule.decay = kConstant;
  if (parts[0] == "linear" || parts[0] == "cosine") {
    schedule.decay = parts[0] == "linear" ? kLinear : kCosine;
    is_valid = parts.size() == 1 ||
               (parts.size() == 2 && read_share(parts[1], schedule.floor));
  } else if (parts[0] == "step") {
    schedule.decay = kStep;
    is_valid = parts.size() == 3 &&
               absl::SimpleAtoi(parts[1], &schedule.every) &&
               schedule.every >= 1 && read_share(parts[2], schedule.gamma);
  }
  if (is_valid) return absl::OkStatus();
  return Invalid(
      "expected constant, linear[:FLOOR], cosine[:FLOOR] or "
      "step:EVERY:GAMMA, with FLOOR and GAMMA from 0 to 1, found ",
      text);
}

absl::StatusOr<OptimizerSpec> WithScaledRates(OptimizerSpec optimizer,
                                              double share) {
  bool covers_all = false;
  for (OptimizerSetting& setting : optimizer.settings) {
    if (setting.name != "lr") continue;
    if (setting.is_constant)
      return Invalid(
          "a schedule can't change a learning rate that is constant");
    setting.value *= share;
    covers_all |= setting.tensor.empty();
  }
  if (!covers_all)
    return Invalid(
        "a schedule needs a learning rate to scale. Give one for all weights, "
        "with --lr");
  return optimizer;
}

}  // namespace tilewright
