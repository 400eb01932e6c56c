// What a report says that only the model knows, and not its tile programs.

#pragma once

#include "backend/profile.pb.h"
#include "importer/model.h"

namespace tilewright {

// The size of axis 0 of the model's first input, by the types of its inputs.
template <typename Types, typename TypeOf>
int64_t SamplesIn(const Model& model, const Types& inputs, TypeOf type_of) {
  if (model.inputs().empty()) return 1;
  const auto first = inputs.find(model.inputs()[0].name);
  if (first == inputs.end() || !model.inputs()[0].is_plain()) return 1;
  const TensorType& type = std::invoke(type_of, first->second);
  return type.shape.empty() ? 1 : type.shape[0];
}

// Names the layers' modules, and works out the energy of a sample.
void AddModelNotes(const Model& model, int64_t samples, Profile& profile);

}  // namespace tilewright
