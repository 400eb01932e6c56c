// Lowers the ops that pack and unpack, and fetches the scales and zero points
// that go with blocks of codes.
#pragma once

#include "ir/groups.h"
#include "ir/ops.h"
#include "lowering/emitter.h"

namespace tilewright {

// The scales or the zero points of some codes.
class GroupedSource {
 public:
  GroupedSource(SourceId source, const Dims& codes, const PerGroup& operand)
      : source_(source), groups_(codes, operand) {}

  const PerGroup& operand() const { return groups_.operand(); }

  // Follows views of the codes.
  void Follow(Emitter& emitter, absl::Span<const View> views);

  // Brings each tile the groups that its block of `codes` touches.
  BufferId Fetch(Emitter& emitter, const Layout& codes) const;

 private:
  SourceId source_;
  Groups groups_;
};

// `operands` are the scales and zero points that `how` lists.
std::vector<GroupedSource> GroupedSources(Emitter& emitter,
                                          const Unpacking& how,
                                          const Dims& codes,
                                          absl::Span<const SourceId> operands);

// Tiles pack only block floats, whose groups lie along one axis.
Sources EmitPack(Emitter& emitter, const op::Pack& pack, SourceId values);

SourceId EmitUnpack(Emitter& emitter, const Unpacking& how,
                    const Sources& operands);

}  // namespace tilewright
