#include "transforms/quantisation/packed.h"

#include <algorithm>
#include <ranges>

#include "transforms/matching.h"
#include "transforms/view_algebra.h"

namespace tilewright {
namespace {

constexpr size_t kMaxViews = 32;

}  // namespace

std::optional<GroupView> GroupViewOf(const Op& op, ValueId result) {
  if (const auto* split = op.As<op::Split>())
    return SliceOf(
        split->tiling.windows()[result.index() - op.results[0].index()]);
  if (const auto* pad = op.As<op::Pad>(); pad && pad->value.bits != 0)
    return std::nullopt;
  return std::visit(
      []<typename T>(const T& view) -> std::optional<GroupView> {
        if constexpr (UnaryView<T>) return view;
        return std::nullopt;
      },
      op.attrs);
}

Value BeforeViews(Value x, std::vector<GroupView>& views) {
  while (x.id().valid() && views.size() < kMaxViews) {
    std::optional<GroupView> view = GroupViewOf(ProducerOf(x), x.id());
    if (!view) break;
    views.push_back(*std::move(view));
    x = SourcesOf(x)[0];
  }
  return x;
}

Value Viewed(Value x, const GroupView& view) {
  const Values results =
      std::visit([&](const auto& one) { return AddView(one, {x}); }, view);
  return results.empty() ? x : results[0];
}

std::optional<Packed> Packed::Behind(Value x) {
  std::vector<GroupView> views;
  x = BeforeViews(x, views);
  const auto* unpack = MadeBy<op::Unpack>(x);
  if (unpack == nullptr) return std::nullopt;
  const Values parts = SourcesOf(x);
  Packed packed{unpack->how, parts[0], parts[parts.size() > 1 ? 1 : 0],
                parts.back()};
  for (const GroupView& view : std::views::reverse(views)) packed.Follow(view);
  return packed;
}

Values Packed::operands() const {
  Values all = {codes};
  if (how.scales) all.push_back(scales);
  if (how.zeros) all.push_back(zeros);
  return all;
}

Value Packed::Unpacked() const {
  return codes.builder().Add(op::Unpack{how}, operands());
}

void Packed::Follow(const GroupView& view) {
  if (!codes.builder().ok()) return;
  ForEachGrouped([&](Value& value, PerGroup& operand) {
    Groups groups(codes.shape(), operand);
    groups.Follow(view,
                  [&](const GroupView& own) { value = Viewed(value, own); });
    operand = groups.operand();
  });
  GroupView own = view;
  if (auto* pad = std::get_if<op::Pad>(&own)) pad->value = how.zero_code();
  codes = Viewed(codes, own);
}

void Packed::Spread(int64_t axis, bool even_if_whole) {
  if (!codes.builder().ok()) return;
  ForEachGrouped([&](Value& value, PerGroup& operand) {
    if (operand.groups[axis] == kWholeAxis && !even_if_whole) return;
    Groups groups(codes.shape(), operand);
    groups.Refine(axis, 1,
                  [&](const GroupView& own) { value = Viewed(value, own); });
    operand = groups.operand();
  });
}

op::Pack BlockFloatsAlong(Packing format, int rank, int64_t axis) {
  op::Pack pack{format, CodeType(format), {DType::kF8E8M0, Dims(rank, 1)}};
  pack.scales.groups[axis] = kBlockFloatGroup;
  return pack;
}

}  // namespace tilewright
