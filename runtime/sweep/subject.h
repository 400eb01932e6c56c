// What a sweep estimates at each point: an ONNX model, or a language model.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/profile.pb.h"
#include "importer/model.h"
#include "runtime/language/language_options.h"
#include "runtime/language/language_source.h"
#include "runtime/training/training_options.h"

namespace tilewright {

struct SweepPoint {
  std::vector<std::string> values;  // One for each axis.
  Options options;
  LanguageOptions language;
  size_t model = 0;  // Of several.
};

// It is safe to share between threads.
class SweepSubject {
 public:
  virtual ~SweepSubject() = default;

  // The axes that it adds to those of every model, and how an error lists them.
  virtual std::vector<std::string> axes() const = 0;
  virtual std::string DescribeAxes() const = 0;
  virtual absl::Status Set(const std::string& axis, const std::string& value,
                           SweepPoint& point) const = 0;

  // What can be found wrong without compiling.
  virtual absl::Status Check(const SweepPoint& point) const = 0;
  virtual absl::StatusOr<Profile> Measure(const SweepPoint& point) const = 0;
  virtual std::vector<std::string> warnings() const = 0;

  virtual Paths files() const = 0;
  // All that decides a point's row, besides its `options`.
  virtual std::string Identity(const SweepPoint& point) const = 0;
};

// With `training`, each point is a training step.
std::unique_ptr<SweepSubject> SubjectOf(
    Model model, std::optional<TrainingOptions> training);
// A sample is a new token.
std::unique_ptr<SweepSubject> SubjectOf(LanguageSource source);

inline constexpr std::string_view kModelAxis = "model";

// Adds that axis, whose values are the names. An axis that a model lacks leaves
// it as it is.
std::unique_ptr<SweepSubject> SubjectOf(
    std::vector<std::pair<std::string, std::unique_ptr<SweepSubject>>> named);

}  // namespace tilewright
