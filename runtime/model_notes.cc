#include "runtime/model_notes.h"

#include "backend/timing/energy.h"

namespace tilewright {

void AddModelNotes(const Model& model, int64_t samples, Profile& profile) {
  const std::map<std::string, std::string> modules = model.ModulesOfNodes();
  for (Profile::Layer& layer : *profile.mutable_layers()) {
    if (const auto found = modules.find(layer.name()); found != modules.end())
      layer.set_module(found->second);
  }
  profile.set_samples(samples);
  SettleEnergy(profile);
}

}  // namespace tilewright
