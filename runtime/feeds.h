// Holds what the user gives against the inputs that a model declares.

#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "importer/model.h"
#include "runtime/options.h"
#include "support/status.h"

namespace tilewright {

// A sequence or an optional is several entries, as importer/part_names.h says.
// Feeds may leave out the marks, but for that of an empty sequence.
using TensorMap = std::map<std::string, Tensor>;

// Checks the options, and that their dims and shapes name things that the model
// has.
absl::Status CheckOptions(const Model& model, const Options& options);

// Checks each feed, and that no input lacks one. A scalar input also takes one
// element of any rank.
absl::StatusOr<Bindings> BindFeeds(const Model& model, const TensorMap& feeds);

// Checks each feed, and binds the inputs that have none to the type that the
// model, the options and the other inputs' shapes give. A dimension left open
// is a FailedPrecondition.
absl::StatusOr<Bindings> BindInputs(const Model& model, const Options& options,
                                    const TensorMap& feeds);

// The same for one plain input by itself.
absl::StatusOr<Binding> BindInput(const Declaration& input,
                                  const Options& options,
                                  const TensorMap& feeds);

// Adds seeded values for the inputs that have no feed: floats in [-1, 1), and
// otherwise 0 or 1, which suit indices and masks. Gives those inputs' names.
absl::StatusOr<std::vector<std::string>> AddRandomFeeds(const Model& model,
                                                        const Options& options,
                                                        uint64_t seed,
                                                        TensorMap& feeds);

}  // namespace tilewright
