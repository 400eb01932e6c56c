#include "runtime/replicas/chips.h"

namespace tilewright {

absl::StatusOr<Options> OptionsOfReplica(Options options, int64_t replicas) {
  if (options.shards.value_or(1) > 1 || options.parallel == Parallel::kTensor)
    return Unsupported(
        "tensor parallelism, with shards, is for inference. Train with "
        "replicas and pipeline stages");
  if (replicas < 1 || replicas > kMaxChips) {
    return Invalid("replicas is ", replicas, ", but must be from 1 to ",
                   kMaxChips);
  }
  const int64_t stages = std::ssize(options.stages) + 1;
  const int64_t needed = replicas * stages;
  const std::string mix = absl::StrCat("replicas x stages is ", replicas, " x ",
                                       stages, " = ", needed);
  if (!options.chips && needed > kMaxChips)
    return Invalid(mix, ", but there can be at most ", kMaxChips, " chips");
  const int64_t chips = options.chips.value_or(needed);
  if (chips < 1 || chips > kMaxChips)
    return Invalid("chips is ", chips, ", but must be from 1 to ", kMaxChips);
  if (stages > 1 && chips != needed) {
    return Invalid("chips is ", chips, ", but ", mix,
                   ". Leave chips out, or make them agree");
  }
  if (chips % replicas != 0) {
    return Invalid("chips is ", chips, ", which is no multiple of the ",
                   replicas,
                   " replicas. Each replica takes a chip for each of its "
                   "pipeline stages");
  }
  options.chips = chips / replicas;
  return options;
}

}  // namespace tilewright
