// Batch norm's two modes, and the running statistics that training updates.

#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "importer/source.h"
#include "support/status.h"

namespace tilewright::importer {

// Whether that input of the node is a batch norm's running mean or variance.
bool IsStatistic(const SourceNode& node, int input);

// Old opsets have two outputs for a backward pass, which ONNX leaves undefined.
// This drops those that nothing reads.
void DropSavedStatistics(SourceGraph& graph);

// Whether a batch norm is in training mode, which `mode` overrides.
bool UsesBatchStatistics(const SourceNode& node, std::optional<bool> mode);

// Makes each batch norm in training mode output its updated running statistics,
// for those in `variables`. Returns a map from each statistic to the name of
// its final value. Nodes that share statistics update them in turn, as a module
// that is called twice does.
absl::StatusOr<std::map<std::string, std::string>> TrackStatistics(
    SourceGraph& graph, const std::set<std::string>& variables,
    std::optional<bool> mode);

}  // namespace tilewright::importer
