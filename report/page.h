// Reports as HTML pages, each one file that needs no network. web/ has the
// styles and scripts.

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backend/profile.pb.h"
#include "runtime/compare/comparison.pb.h"
#include "runtime/language/speed_curves.pb.h"
#include "runtime/sweep/sweep_result.pb.h"

namespace tilewright {

struct PageExtras {
  std::string title;
  std::vector<double> losses;  // One for each training step.
  std::optional<Comparison> comparison;
  std::optional<SpeedCurves> curves;  // Of a language model.
};

std::string ToPage(const Profile& profile, const PageExtras& extras = {});

// The Pareto plots, and the table.
std::string ToPage(const SweepResult& sweep, const std::string& title = "");

}  // namespace tilewright
