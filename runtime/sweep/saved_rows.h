// The file from which a stopped sweep resumes. A row is kept under a digest of
// this build, the model's files and the point's options, so a stale one is
// never used.

#pragma once

#include <filesystem>
#include <optional>

#include "runtime/sweep/subject.h"
#include "runtime/sweep/sweep_result.pb.h"

namespace tilewright {

class SavedRows {
 public:
  // An empty path keeps nothing. A file that is absent has no rows yet.
  static absl::StatusOr<SavedRows> Open(std::filesystem::path path,
                                        const SweepSubject& subject);

  std::optional<SweepResult::Row> Find(const SweepPoint& point) const;
  void Add(const SweepPoint& point, const SweepResult::Row& row);
  absl::Status Write() const;

 private:
  SavedRows(std::filesystem::path path, const SweepSubject& subject)
      : path_(std::move(path)), subject_(&subject) {}

  std::string KeyOf(const SweepPoint& point) const;

  std::filesystem::path path_;
  const SweepSubject* subject_;
  SweepState state_;
};

}  // namespace tilewright
