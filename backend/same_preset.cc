#include "backend/same_preset.h"

#include <map>

namespace tilewright {
namespace {

std::string TimingOf(Target target) {
  target.clear_name();
  target.clear_area();
  target.clear_energy();
  return target.SerializeAsString();
}

}  // namespace

std::string SamePreset(const Target& target) {
  static const auto& presets = *[] {
    auto* all = new std::map<std::string, std::string>();
    for (const std::string& name : PresetNames())
      all->emplace(TimingOf(LoadTarget(name).value()), name);
    return all;
  }();
  const auto found = presets.find(TimingOf(target));
  return found == presets.end() ? "" : found->second;
}

}  // namespace tilewright
