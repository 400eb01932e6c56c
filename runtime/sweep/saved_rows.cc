#include "runtime/sweep/saved_rows.h"

#include "compiler/store/cache_key.h"
#include "support/sealed_file.h"
#include "support/text.h"
#include "support/version.h"

namespace tilewright {
namespace {

constexpr FileFormat kFormat = {"TWSWEEP\n", "saved sweep", 1};

}  // namespace

absl::StatusOr<SavedRows> SavedRows::Open(std::filesystem::path path,
                                          const SweepSubject& subject) {
  SavedRows saved(std::move(path), subject);
  if (saved.path_.empty()) return saved;
  if (subject.files().empty())
    return Invalid(
        "resume needs the model as a file, to tell whether it has changed");
  ABSL_RETURN_IF_ERROR(CheckResults(subject.files(), {saved.path_}));
  const absl::StatusOr<std::string> bytes = ReadFile(saved.path_);
  if (absl::IsNotFound(bytes.status())) return saved;
  ABSL_RETURN_IF_ERROR(bytes.status());
  const auto parts = Unseal(kFormat, *bytes);
  ABSL_RETURN_IF_ERROR(AboutFile(saved.path_, parts.status()));
  if (!saved.state_.ParseFromString(parts->index))
    return AboutFile(saved.path_, Invalid("is damaged"));
  return saved;
}

std::string SavedRows::KeyOf(const SweepPoint& point) const {
  std::string text = absl::StrCat(kRelease, " ", subject_->Identity(point));
  for (const std::string& glob : point.options.weight_inputs)
    absl::StrAppend(&text, Quoted(glob));
  absl::StrAppend(&text, " ",
                  point.options.calibration.empty() ? "" : "calibrated");
  // The digest covers a graph's names, so one empty input carries the text.
  Graph carrier;
  carrier.Append(op::Input{text}, {}, {TensorType()}, {});
  return CacheKey(carrier, point.options);
}

std::optional<SweepResult::Row> SavedRows::Find(const SweepPoint& point) const {
  if (state_.rows().empty()) return std::nullopt;
  const auto found = state_.rows().find(KeyOf(point));
  return found == state_.rows().end() ? std::nullopt
                                      : std::optional(found->second);
}

void SavedRows::Add(const SweepPoint& point, const SweepResult::Row& row) {
  // An error may be the host's, such as a lack of memory.
  if (!path_.empty() && row.error().empty())
    (*state_.mutable_rows())[KeyOf(point)] = row;
}

absl::Status SavedRows::Write() const {
  return path_.empty()
             ? absl::OkStatus()
             : WriteFile(path_, Seal(kFormat, state_.SerializeAsString(), {}));
}

}  // namespace tilewright
