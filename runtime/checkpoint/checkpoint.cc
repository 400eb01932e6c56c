// A file is a Header, a CheckpointIndex, and the bytes of each tensor in turn.

#include "runtime/checkpoint/checkpoint.h"

#include <array>
#include <bit>
#include <cstddef>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>

#include "absl/crc/crc32c.h"
#include "runtime/checkpoint/index.pb.h"
#include "support/files.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::array kMagic = {'T', 'W', 'C', 'H', 'K', 'P', 'T', '\n'};
constexpr uint32_t kVersion = 2;

// Every version starts with the magic and the version.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t checksum = 0;  // CRC32C of all that follows it.
  uint64_t file_bytes = 0;
  uint64_t index_bytes = 0;
};
static_assert(sizeof(Header) == 32 &&
              std::endian::native == std::endian::little);

uint32_t ChecksumOf(std::string_view file) {
  return static_cast<uint32_t>(
      absl::ComputeCrc32c(file.substr(offsetof(Header, file_bytes))));
}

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

// Errors, here and in Parse, are worded to follow the file's name.
absl::StatusOr<Header> CheckedHeader(std::string_view file) {
  const std::string_view magic(kMagic.data(), kMagic.size());
  if (file.empty()) return Invalid("is empty");
  if (!magic.starts_with(file.substr(0, magic.size()))) {
    return Invalid("is not a Tilewright checkpoint");
  }
  Header header;
  if (file.size() < sizeof(header)) {
    return Invalid("is cut short: it has only ", file.size(), " bytes");
  }
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version > kVersion) {
    return Unsupported("is a checkpoint of version ", header.version,
                       ", but this Tilewright reads only up to version ",
                       kVersion);
  }
  if (file.size() < header.file_bytes) {
    return Invalid("is cut short: it has ", file.size(), " of its ",
                   header.file_bytes, " bytes");
  }
  if (header.version == 0) return Invalid("is damaged: its version is 0");
  if (ChecksumOf(file) != header.checksum) {
    return Invalid("is damaged: its checksum does not match");
  }
  return header;
}

absl::StatusOr<Checkpoint> Parse(std::string_view file) {
  ABSL_ASSIGN_OR_RETURN(const Header header, CheckedHeader(file));
  std::string_view rest = file.substr(sizeof(header));
  CheckpointIndex index;
  if (header.index_bytes > rest.size() ||
      !index.ParseFromString(rest.substr(0, header.index_bytes))) {
    return Invalid("is damaged: its index can't be read");
  }
  rest.remove_prefix(header.index_bytes);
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

}  // namespace

absl::Status Checkpoint::Save(const std::filesystem::path& path) const {
  const std::string index = IndexOf(*this).SerializeAsString();
  Header header{.file_bytes = sizeof(Header) + index.size(),
                .index_bytes = index.size()};
  for (const auto& [name, tensor] : tensors) {
    header.file_bytes += tensor.bytes().size();
  }
  std::string file;
  file.reserve(header.file_bytes);
  file.append(reinterpret_cast<const char*>(&header), sizeof(header));
  file.append(index);
  for (const auto& [name, tensor] : tensors) file.append(tensor.bytes());
  header.checksum = ChecksumOf(file);
  std::memcpy(file.data(), &header, sizeof(header));
  return WriteFile(path, file);
}

absl::StatusOr<Checkpoint> Checkpoint::Load(const std::filesystem::path& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string file,
                        ReadFile(path, std::numeric_limits<int64_t>::max()));
  absl::StatusOr<Checkpoint> checkpoint = Parse(file);
  if (checkpoint.ok()) return checkpoint;
  return absl::Status(
      checkpoint.status().code(),
      absl::StrCat(Quoted(path.string()), " ", checkpoint.status().message()));
}

}  // namespace tilewright
