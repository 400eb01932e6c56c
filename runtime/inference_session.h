// Compiles a model and runs it.

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backend/profile.pb.h"
#include "importer/model.h"   // IWYU pragma: export
#include "runtime/feeds.h"    // IWYU pragma: export
#include "runtime/options.h"  // IWYU pragma: export
#include "support/status.h"

namespace tilewright {

// What an executable leaves open. The first two are as in Options.
struct LoadOptions {
  int threads = 0;
  bool checked = false;
  // If given, these must be the executable's own.
  std::optional<Target> target;
  std::optional<int64_t> chips;
  uint64_t seed = 0;  // As in Options.
};

// Calls from several threads take turns. A model that doesn't fit gives the
// error of runtime/misfit.h, and never runs.
class InferenceSession {
 public:
  // Compiles and loads the model now if its shapes are known, else at each Run
  // that brings new ones.
  static absl::StatusOr<InferenceSession> Create(Model model,
                                                 Options options = {});

  // Reads and verifies a file of CompileToFile's. Its model() has inputs and
  // outputs of fixed shapes, but no graph to compile again.
  static absl::StatusOr<InferenceSession> Load(
      const std::filesystem::path& path, const LoadOptions& options = {});

  InferenceSession(InferenceSession&&) noexcept;
  InferenceSession& operator=(InferenceSession&&) noexcept;
  ~InferenceSession();

  const Model& model() const;

  // Gives every output of the model. If one holds NaN though no feed does, the
  // report has a warning that names the node.
  absl::StatusOr<TensorMap> Run(const TensorMap& feeds);
  // The same, but also gives that warning.
  absl::StatusOr<TensorMap> RunAndWarn(const TensorMap& feeds,
                                       std::vector<std::string>& warnings);

  // Of the last run or, before any, an estimate.
  absl::StatusOr<Profile> Report();

 private:
  struct State;
  explicit InferenceSession(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Fit and cycles, with no values computed and no tile memory allocated. A model
// that doesn't fit is no error. `feeds` serve for their shapes, and for values
// that decide a shape, which the host computes if it must. Results of
// data-dependent size count at their largest.
absl::StatusOr<Profile> Estimate(const Model& model,
                                 const Options& options = {},
                                 const TensorMap& feeds = {});

}  // namespace tilewright
