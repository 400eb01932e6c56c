// A sealed file, of a CheckpointIndex and the bytes of each tensor in turn.

#include "runtime/checkpoint/checkpoint.h"

#include <optional>
#include <vector>

#include "runtime/checkpoint/index.pb.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

CheckpointIndex IndexOf(const Checkpoint& checkpoint) {
  CheckpointIndex index;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    CheckpointIndex::Entry& entry = *index.add_tensors();
    entry.set_name(name);
    entry.set_dtype(Info(tensor.dtype()).name);
    entry.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
  }
  const auto& [kind, settings, clip_groups] = checkpoint.optimizer;
  index.set_optimizer(kind);
  for (const auto& [name, value, is_constant, tensor] : settings) {
    CheckpointIndex::Setting& setting = *index.add_settings();
    setting.set_name(name);
    setting.set_value(value);
    setting.set_is_constant(is_constant);
    setting.set_tensor(tensor);
  }
  for (const auto& [max_norm, is_constant, tensors] : clip_groups) {
    CheckpointIndex::Clip& clip = *index.add_clip_groups();
    clip.set_max_norm(max_norm);
    clip.set_is_constant(is_constant);
    clip.mutable_tensors()->Assign(tensors.begin(), tensors.end());
  }
  index.set_updates(checkpoint.updates);
  index.set_seed(checkpoint.seed);
  index.set_random_counter(checkpoint.random_counter);
  index.set_samples(checkpoint.samples);
  index.set_loss_scale(checkpoint.loss_scale);
  index.set_clean_updates(checkpoint.clean_updates);
  index.set_skipped_updates(checkpoint.skipped_updates);
  return index;
}

OptimizerSpec SpecOf(const CheckpointIndex& index) {
  OptimizerSpec spec{index.optimizer()};
  for (const CheckpointIndex::Setting& setting : index.settings()) {
    spec.settings.push_back({setting.name(), setting.value(),
                             setting.is_constant(), setting.tensor()});
  }
  for (const CheckpointIndex::Clip& clip : index.clip_groups()) {
    spec.clip_groups.push_back(
        {clip.max_norm(),
         clip.is_constant(),
         {clip.tensors().begin(), clip.tensors().end()}});
  }
  return spec;
}

}  // namespace

absl::StatusOr<Checkpoint> Checkpoint::Parse(std::string_view file) {
  ABSL_ASSIGN_OR_RETURN(const Unsealed parts, Unseal(kCheckpointFormat, file));
  CheckpointIndex index;
  if (!index.ParseFromString(parts.index))
    return Invalid("is damaged: its index can't be read");
  std::string_view rest = parts.payload;
  Checkpoint checkpoint{.optimizer = SpecOf(index),
                        .updates = index.updates(),
                        .seed = index.seed(),
                        .random_counter = index.random_counter(),
                        .samples = index.samples(),
                        .loss_scale = index.loss_scale(),
                        .clean_updates = index.clean_updates(),
                        .skipped_updates = index.skipped_updates()};
  for (const CheckpointIndex::Entry& entry : index.tensors()) {
    const std::optional<DType> dtype = ParseDType(entry.dtype());
    const TensorType type{dtype.value_or(DType::kF32),
                          {entry.shape().begin(), entry.shape().end()}};
    if (!dtype || !CheckHostTensor(type).ok() ||
        type.bytes() > std::ssize(rest)) {
      return Invalid("is damaged: the tensor ", Quoted(entry.name()),
                     " can't be read");
    }
    checkpoint.tensors[entry.name()] =
        Tensor::FromBytes(type, rest.substr(0, type.bytes()));
    rest.remove_prefix(type.bytes());
  }
  if (!rest.empty())
    return Invalid("is damaged: no tensor owns its last bytes");
  return checkpoint;
}

absl::Status Checkpoint::Save(const std::filesystem::path& path) const {
  std::vector<std::string_view> payload;
  payload.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) payload.push_back(tensor.bytes());
  return WriteFile(path, Seal(kCheckpointFormat,
                              IndexOf(*this).SerializeAsString(), payload));
}

absl::StatusOr<Checkpoint> Checkpoint::Load(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  absl::StatusOr<Checkpoint> checkpoint = Parse(file);
  if (checkpoint.ok()) return checkpoint;
  return AboutFile(path, checkpoint.status());
}

}  // namespace tilewright
