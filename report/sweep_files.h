// Keeps a sweep's CSV and page up to date as it runs, so that they hold the
// finished rows however it ends.

#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "runtime/sweep/sweep_result.pb.h"
#include "support/status.h"

namespace tilewright {

class SweepFiles {
 public:
  // An empty path means no such file.
  SweepFiles(std::filesystem::path csv, std::filesystem::path page,
             std::string title)
      : csv_(std::move(csv)),
        page_(std::move(page)),
        title_(std::move(title)) {}

  // Writes the files if there are new rows. False once a write has failed.
  bool Update(const SweepResult& sweep);
  const absl::Status& status() const { return status_; }

 private:
  std::filesystem::path csv_;
  std::filesystem::path page_;
  std::string title_;
  int rows_ = 0;
  absl::Status status_;
};

}  // namespace tilewright
