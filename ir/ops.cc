#include "ir/ops.h"

#include <type_traits>

namespace tilewright {
namespace {

template <typename Attrs, typename Visitor>
void ForEachBody(Attrs& attrs, Visitor visit) {
  std::visit(
      [&](auto& op) {
        ForEachField(op, [&]<typename T>(std::string_view, T& field) {
          if constexpr (std::is_same_v<const T, const GraphRef>) visit(field);
        });
      },
      attrs);
}

}  // namespace

OpAttrs::OpAttrs() = default;
OpAttrs::OpAttrs(const OpAttrs& other) = default;
OpAttrs::OpAttrs(OpAttrs&& other) noexcept = default;
OpAttrs& OpAttrs::operator=(const OpAttrs& other) = default;
OpAttrs& OpAttrs::operator=(OpAttrs&& other) noexcept = default;
OpAttrs::~OpAttrs() = default;

std::string_view NameOf(const OpAttrs& attrs) {
  return std::visit([]<typename T>(const T&) { return T::kName; }, attrs);
}

bool IsView(const OpAttrs& attrs) {
  return std::visit([]<typename T>(const T&) { return UnaryView<T>; }, attrs) ||
         std::holds_alternative<op::Concat>(attrs) ||
         std::holds_alternative<op::Split>(attrs);
}

bool HasDataDependentShape(const OpAttrs& attrs) {
  return std::holds_alternative<op::Compress>(attrs) ||
         std::holds_alternative<op::Unique>(attrs) ||
         std::holds_alternative<op::NonMaxSuppression>(attrs);
}

std::vector<GraphRef*> BodiesOf(OpAttrs& attrs) {
  std::vector<GraphRef*> bodies;
  ForEachBody(attrs, [&](GraphRef& body) { bodies.push_back(&body); });
  return bodies;
}

std::vector<GraphRef> BodiesOf(const OpAttrs& attrs) {
  std::vector<GraphRef> bodies;
  ForEachBody(attrs, [&](const GraphRef& body) { bodies.push_back(body); });
  return bodies;
}

}  // namespace tilewright
