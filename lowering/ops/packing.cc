#include "lowering/ops/packing.h"

#include <algorithm>

#include "absl/functional/overload.h"
#include "lowering/layout/partition.h"
#include "lowering/layout/propagation.h"
#include "lowering/placement.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

Layout GroupedLayout(Layout codes, const Dims& groups) {
  Dims whole;
  for (int axis = 0; axis < codes.rank(); ++axis) {
    const int64_t size = groups[axis];
    if (size == kWholeAxis) {
      whole.push_back(axis);
      continue;
    }
    for (Part& part : codes.axes[axis]) {
      part.size = CeilDiv(part.end(), size) - part.begin / size;
      part.begin /= size;
    }
  }
  return Collapsed(std::move(codes), whole);
}

// A layout of `values` in which no group lies on two tiles.
Layout WithWholeGroups(Emitter& emitter, SourceId values, const Dims& groups,
                       int64_t axis) {
  if (std::optional<Layout> home = HomeOf(emitter, values);
      home && std::ranges::all_of(home->axes[axis], [](const Part& part) {
        return part.begin % kBlockFloatGroup == 0;
      }))
    return *std::move(home);
  const Dims shape = emitter.shape(values);
  Layout layout =
      Spread(emitter, GroupedShape(shape, groups), OrderOf(emitter, values), {},
             kMinBlockElements / kBlockFloatGroup);
  for (Part& part : layout.axes[axis]) {
    part.begin *= kBlockFloatGroup;
    part.size =
        std::min(part.size * kBlockFloatGroup, shape[axis] - part.begin);
  }
  return emitter.Rotated(std::move(layout));
}

}  // namespace

void GroupedSource::Follow(Emitter& emitter, absl::Span<const View> views) {
  auto apply = [&](const GroupView& view) {
    std::visit([&](const auto& one) { source_ = emitter.Apply(one, source_); },
               view);
  };
  auto unfold = [&](const op::Unfold& view) {
    const bool is_whole = operand().groups[view.axis] == kWholeAxis;
    if (!is_whole) groups_.Refine(view.axis, 1, apply);
    PerGroup next = operand();
    next.groups.push_back(is_whole ? kWholeAxis : 1);
    source_ = emitter.Apply(is_whole ? op::Unfold{view.axis} : view, source_);
    groups_ = Groups(ShapeAfter(view, groups_.shape()), std::move(next));
  };
  for (const View& view : views) {
    std::visit(
        absl::Overload(unfold,
                       [&](const auto& one) { groups_.Follow(one, apply); }),
        view);
  }
}

BufferId GroupedSource::Fetch(Emitter& emitter, const Layout& codes) const {
  return emitter.Fetch(source_, GroupedLayout(codes, operand().groups));
}

std::vector<GroupedSource> GroupedSources(Emitter& emitter,
                                          const Unpacking& how,
                                          const Dims& codes,
                                          absl::Span<const SourceId> operands) {
  std::vector<GroupedSource> sources;
  for (const PerGroup& operand : how.operands())
    sources.emplace_back(Unrepeated(emitter, operands[sources.size()]), codes,
                         operand);
  return sources;
}

Sources EmitPack(Emitter& emitter, const op::Pack& pack, SourceId values) {
  const Dims& groups = pack.scales.groups;
  const int64_t axis =
      std::ranges::find(groups, kBlockFloatGroup) - groups.begin();
  CHECK(IsBlockFloat(pack.format) && axis < std::ssize(groups));
  values = Unrepeated(emitter, values);
  const Layout layout = WithWholeGroups(emitter, values, groups, axis);
  const BufferId input = emitter.Fetch(values, layout);
  const BufferId codes =
      emitter.NewBuffer(BufferKind::kActivation, pack.codes, layout);
  const BufferId scales = emitter.NewBuffer(
      BufferKind::kActivation, pack.scales.type, GroupedLayout(layout, groups));
  emitter.EndStep(Compute{vertex::Pack{axis}, {input}, {codes, scales}});
  return {emitter.Read(codes), emitter.Read(scales)};
}

SourceId EmitUnpack(Emitter& emitter, const Unpacking& how,
                    const Sources& operands) {
  const SourceId codes = Unrepeated(emitter, operands[0]);
  const std::vector<GroupedSource> grouped = GroupedSources(
      emitter, how, emitter.shape(codes), absl::MakeSpan(operands).subspan(1));
  const Layout layout = LayoutFor(emitter, {codes});
  std::vector<BufferId> inputs = {emitter.Fetch(codes, layout)};
  for (const GroupedSource& one : grouped)
    inputs.push_back(one.Fetch(emitter, layout));
  const BufferId out =
      emitter.NewBuffer(BufferKind::kActivation, how.to, layout);
  emitter.EndStep(Compute{vertex::Unpack{how}, std::move(inputs), {out}});
  return emitter.Read(out);
}

}  // namespace tilewright
