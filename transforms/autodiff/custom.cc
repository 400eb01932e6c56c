#include "transforms/autodiff/custom.h"

#include "ir/custom_vertex.h"
#include "support/text.h"

namespace tilewright::autodiff {

Values Backward(const op::Custom& custom, const Site& site) {
  const std::string name = "the vertex " + Quoted(custom.vertex);
  const absl::StatusOr<const CustomVertex*> vertex = FindVertex(custom.vertex);
  if (!vertex.ok() || !(*vertex)->gradient)
    return site.Refuse(name + " was registered without one");
  Values gradients =
      (*vertex)->gradient({site.operands, site.results[0], site.gradients[0],
                           NumbersOf(custom.parameters)});
  if (!site.builder().ok()) return {};
  if (gradients.size() != site.operands.size()) {
    return site.Refuse(absl::StrCat("the rule of ", name, " gives ",
                                    gradients.size(), " for ",
                                    site.operands.size(), " inputs"));
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (IsZero(gradients[i])) continue;
    const Value x = site.operands[i];
    if (gradients[i].shape() != x.shape()) {
      return site.Refuse(absl::StrCat("the rule of ", name, " gives ",
                                      gradients[i].type(), " for its input ", i,
                                      ", which is ", x.type()));
    }
    gradients[i] = Cast(gradients[i], x.dtype());
  }
  return gradients;
}

}  // namespace tilewright::autodiff
