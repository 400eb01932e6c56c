#include "compiler/remedies.h"

#include <algorithm>
#include <utility>

#include "backend/misfit.h"

namespace tilewright {
namespace {

// Divides each input's first axis, where the model leaves that open. Gives the
// new size, or zero if there is none.
int64_t DivideBatch(const Model& model, int64_t divisor, Options& options) {
  int64_t batch = 0;
  for (const Declaration& input : model.inputs()) {
    const auto shape = options.shapes.find(input.name);
    if (shape == options.shapes.end() || shape->second.empty() ||
        (input.shape && (*input.shape)[0].size)) {
      continue;
    }
    if (shape->second[0] < divisor) return 0;
    batch = shape->second[0] /= divisor;
  }
  options.dims.clear();
  return batch;
}

}  // namespace

Profile WithRemedies(Profile profile, const Failure& failure) {
  if (profile.fits() || !failure.options.checks_remedies) return profile;
  Options same = failure.options;
  same.checks_remedies = same.what_if = false;
  same.takes_first_fit = true;
  same.dump_ir.clear();
  for (const auto& [name, shape] : failure.shapes) same.shapes[name] = shape;
  auto offer = [&](const Options& options, std::string words) {
    const absl::StatusOr<Profile> other = failure.estimate(options);
    const bool fits = other.ok() && other->fits();
    if (fits) profile.add_remedies(std::move(words));
    return fits;
  };
  // A change that saves some factor is not worth compiling where far more is
  // missing.
  auto may_do = [&](int64_t factor, bool shares_code = false) {
    // Neither a type nor a batch shrinks the code, which only remote memory can
    // hold.
    if (!shares_code && !MayStream(same) &&
        profile.memory().code_bytes() > profile.memory().tile_bytes())
      return false;
    return profile.memory().peak_tile_bytes() <=
           4 * factor * profile.memory().tile_bytes();
  };
  if (Options other = same;
      std::exchange(other.memory, MemoryMode::kAuto) != MemoryMode::kAuto)
    offer(other, "memory auto");
  if (Options other = same; !other.narrows() && may_do(2)) {
    other.precision = Precision::kFp16;
    offer(other, "precision fp16");
  }
  for (const int64_t divisor : {2, 4, 16}) {
    if (!may_do(divisor)) continue;
    Options other = same;
    const int64_t batch = DivideBatch(failure.model, divisor, other);
    if (batch == 0 || offer(other, absl::StrCat("a batch of ", batch))) break;
  }
  // Chips share out the weights and the stored activations of training, but not
  // one layer's activations. They also take the longest to check.
  const Profile::Memory& memory = profile.memory();
  constexpr int kManyLayers = 10'000;
  const bool is_worth_chips =
      profile.remedies().empty() ||
      (profile.layers_size() < kManyLayers &&
       (memory.state_bytes() > 0 ||
        2 * memory.constant_bytes() >=
            memory.peak_tile_bytes() - memory.tile_bytes()));
  for (const int64_t factor : {2, 4}) {
    const int64_t shared =
        memory.constant_bytes() + memory.state_bytes() + memory.code_bytes();
    if (!may_do(factor, /*shares_code=*/true) || !is_worth_chips ||
        (!MayStream(same) && shared > factor * memory.tile_bytes()))
      continue;
    Options other = same;
    other.stages.clear();
    const int64_t chips =
        other.chips.emplace(std::max<int64_t>(profile.chips(), 1) * factor);
    if (offer(other, absl::StrCat(chips, " chips"))) break;
  }
  return profile;
}

absl::Status WithRemedies(const absl::Status& status, const Failure& failure) {
  std::optional<Profile> profile = MisfitOf(status);
  return profile ? DoesNotFit(WithRemedies(*std::move(profile), failure))
                 : status;
}

}  // namespace tilewright
