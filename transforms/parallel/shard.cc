#include "transforms/parallel/shard.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "ir/compose.h"
#include "transforms/fuse_reductions.h"
#include "transforms/memory/replay.h"
#include "transforms/parallel/collectives.h"
#include "transforms/slicing/dimensions.h"

namespace tilewright {
namespace {

using slicing::Dimension;
using slicing::Use;

// With fewer channels on a chip, the collective costs more than they save.
constexpr int64_t kLeastChannels = 8;
// How far a part is traced back through views, before it is cut from the whole.
constexpr int kMaxViews = 64;

class Sharder {
 public:
  Sharder(const Graph& graph, int64_t shards, std::optional<DType> sent)
      : graph_(graph),
        shards_(shards),
        sent_(sent),
        collectives_{shards},
        known_(graph.value_count()) {
    const Parameter all =
        Tensor::FromInts({DType::kI64, {shards}}, Range(0, shards));
    shard_ = builder_.Constant(Parameter::Sharded(all, 0, shards).Reshaped({}));
  }

  // Whatever turns out not to be read whole is dead code afterwards.
  absl::StatusOr<Graph> Run() && {
    for (const Op& op : graph_.ops()) {
      builder_.set_origin(op.origin);
      if (!ShareKeys(op) && !Continue(op) && !Start(op))
        ABSL_RETURN_IF_ERROR(AddWhole(op));
      ABSL_RETURN_IF_ERROR(builder_.status());
    }
    for (const auto& [name, value] : graph_.outputs())
      builder_.AddOutput(name, WholeOf(value));
    ABSL_ASSIGN_OR_RETURN(const Graph sharded, builder_.Finish());
    return FuseReductions(sharded);
  }

 private:
  struct Known {
    std::optional<Value> whole;
    // By axis. A value that was computed in parts has one, until it is whole.
    std::map<int64_t, Value> parts;
    bool is_weight = false;  // A constant, perhaps viewed, cast or unpacked.
  };

  const Dims& shape(ValueId id) const { return graph_.type(id).shape; }

  static bool OnlyPresents(const Op& op) {
    return IsView(op.attrs) || op.Is<op::Unpack>() || op.Is<op::Map>();
  }

  // Whether each chip can take an equal part of a dimension, and then needs
  // just an equal part of each operand.
  bool Divides(const Op& op, const Dimension& dimension) const {
    if (dimension.extent % shards_ != 0) return false;
    if (dimension.kind == Dimension::kParallel) {
      const TensorType& type = graph_.type(op.results[0]);
      if (dimension.extent * dimension.unit != type.shape[dimension.axis] ||
          type.elements() / shards_ * PackedBits(type.dtype) % 8 != 0)
        return false;
    } else if (!IsProduct(op)) {
      return false;
    }
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Use& use = dimension.uses[i];
      if (use.kind == Use::kOffTiles) return false;
      if (use.kind != Use::kSliced) continue;
      const int64_t size = shape(op.operands[i])[use.axis];
      if (use.offset != 0 || use.span != use.scale ||
          use.scale * dimension.extent != size ||
          (use.fill && (use.begin != 0 || use.end != size)))
        return false;
    }
    return true;
  }

  std::vector<Dimension> DimensionsOf(const Op& op) const {
    std::vector<Dimension> found = slicing::DimensionsOf(graph_, op);
    // Packing also divides along its groups, as long as none is cut.
    const auto* pack = op.As<op::Pack>();
    for (int64_t axis = 0;
         pack != nullptr && axis < std::ssize(pack->scales.groups); ++axis) {
      const int64_t group = pack->scales.groups[axis];
      if (group < 2) continue;
      found.push_back({.extent = shape(op.results[0])[axis] / group,
                       .axis = axis,
                       .unit = group,
                       .uses = {{Use::kSliced, axis, group, 0, group}},
                       .build = [pack](const Values& in, const slicing::Part&) {
                         return in[0].builder().AddMulti(*pack, in);
                       }});
    }
    std::erase_if(found,
                  [&](const Dimension& one) { return !Divides(op, one); });
    return found;
  }

  // With more chips than key/value heads, neighbouring chips divide the queries
  // of one such head, and each keeps a copy of its cache.
  bool ShareKeys(const Op& op) {
    if (!op.Is<op::Attend>()) return false;
    constexpr int64_t kHeads = 2;
    const int64_t heads = shape(op.operands[1])[kHeads];
    if (heads == shards_ || shards_ % heads != 0 ||
        shape(op.operands[0])[kHeads] % shards_ != 0)
      return false;
    Values operands = {PartOf(op.operands[0], kHeads, 0)};
    for (const ValueId id : absl::MakeSpan(op.operands).subspan(1))
      operands.push_back(WholeOf(id));
    builder_.set_origin({op.origin.node, "Shard"});
    const int64_t sharers = shards_ / heads;
    const Value own = Reshape(shard_ / static_cast<double>(sharers), {1});
    for (const int i : {1, 2}) operands[i] = Take(operands[i], own, kHeads);
    builder_.set_origin(op.origin);
    known_[op.results[0]].parts[kHeads] = builder_.Add(op.attrs, operands);
    return true;
  }

  // Keeps to the parts in which an operand has been computed.
  bool Continue(const Op& op) {
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Known& operand = known_[op.operands[i]];
      if (operand.whole) continue;
      for (const Dimension& dimension : DimensionsOf(op)) {
        const Use& use = dimension.uses[i];
        if (use.kind != Use::kSliced || !operand.parts.contains(use.axis))
          continue;
        AddParts(op, dimension);
        return true;
      }
    }
    return false;
  }

  // Shards a weight: by the result's channels or, failing that, by the sum's.
  bool Start(const Op& op) {
    if (!IsProduct(op) && !op.Is<op::Gather>()) return false;
    const size_t weight =
        IsProduct(op) && known_[op.operands[1]].is_weight ? 1 : 0;
    if (!known_[op.operands[weight]].is_weight) return false;
    for (const Dimension& dimension : DimensionsOf(op)) {
      const Use& use = dimension.uses[weight];
      if (use.kind != Use::kSliced ||
          shape(op.operands[weight])[use.axis] < kLeastChannels * shards_)
        continue;
      // A thin result is not worth an all-reduce either.
      if (dimension.kind == Dimension::kSummed &&
          graph_.type(op.operands[weight]).elements() /
                  shape(op.operands[weight])[use.axis] <
              kLeastChannels * shards_)
        continue;
      AddParts(op, dimension);
      return true;
    }
    return false;
  }

  Values Build(const Op& op, const Dimension& dimension, int depth) {
    Values operands;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Use& use = dimension.uses[i];
      if (use.kind == Use::kAfter) continue;
      operands.push_back(use.kind == Use::kSliced
                             ? PartOf(op.operands[i], use.axis, depth)
                             : WholeOf(op.operands[i]));
    }
    const int64_t size = dimension.extent / shards_;
    builder_.set_origin(op.origin);
    return dimension.build(operands, {shard_, 0, size, size, shards_});
  }

  void AddParts(const Op& op, const Dimension& dimension) {
    const Values results = Build(op, dimension, 0);
    if (!builder_.ok()) return;
    if (dimension.kind == Dimension::kParallel) {
      for (size_t i = 0; i < results.size(); ++i)
        known_[op.results[i]].parts[dimension.axis] = results[i];
      return;
    }
    Values after;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (dimension.uses[i].kind == Use::kAfter)
        after.push_back(WholeOf(op.operands[i]));
    }
    Value term = results[0];
    builder_.set_origin({op.origin.node, "AllReduce"});
    if (sent_ && IsFloat(term.dtype()) && BitsOf(*sent_) < BitsOf(term.dtype()))
      term = Cast(term, *sent_);
    known_[op.results[0]].whole =
        slicing::FinishSum(graph_, op, collectives_.Sum(term), after);
  }

  absl::Status AddWhole(const Op& op) {
    Values operands;
    bool is_weight = op.Is<op::Constant>() || OnlyPresents(op);
    for (const ValueId id : op.operands) {
      operands.push_back(WholeOf(id));
      is_weight &= known_[id].is_weight;
    }
    ABSL_ASSIGN_OR_RETURN(const OpAttrs attrs,
                          WithBodies(op, [&](const Graph& body) {
                            return ShardGraph(body, shards_, sent_);
                          }));
    builder_.set_origin(op.origin);
    const Values results = builder_.AddMulti(attrs, operands);
    for (size_t i = 0; i < results.size(); ++i)
      known_[op.results[i]] = {.whole = results[i], .is_weight = is_weight};
    return absl::OkStatus();
  }

  Value WholeOf(ValueId id) {
    Known& known = known_[id];
    if (known.whole) return *known.whole;
    const auto [axis, part] = *known.parts.begin();
    const Op* maker = &graph_.producer(id);
    builder_.set_origin({maker->origin.node, "AllGather"});
    const int64_t outer = Product(DimSpan(shape(id)).first(axis));
    const Value rows =
        collectives_.AllGather({Reshape(part, {part.elements()})},
                               {{shards_, outer, part.elements() / outer}})[0];
    return known.whole.emplace(Reshape(MoveAxis(rows, 0, 1), shape(id)));
  }

  Value PartOf(ValueId id, int64_t axis, int depth) {
    if (const auto found = known_[id].parts.find(axis);
        found != known_[id].parts.end())
      return found->second;
    const Value whole = WholeOf(id);
    return known_[id].parts[axis] = Cut(id, whole, axis, depth);
  }

  Value Cut(ValueId id, Value whole, int64_t axis, int depth) {
    const Op& op = graph_.producer(id);
    if (const auto* constant = op.As<op::Constant>()) {
      builder_.set_origin(op.origin);
      return builder_.Constant(
          Parameter::Sharded(constant->value, axis, shards_));
    }
    if (depth < kMaxViews && (known_[id].is_weight || IsView(op.attrs))) {
      for (const Dimension& dimension : DimensionsOf(op)) {
        if (dimension.axis != axis) continue;
        const Values parts = Build(op, dimension, depth + 1);
        return parts.empty() ? whole : parts[0];
      }
    }
    Dims apart = shape(id);
    apart[axis] /= shards_;
    apart.insert(apart.begin() + axis, shards_);
    builder_.set_origin({op.origin.node, "Shard"});
    return Take(Reshape(whole, apart), shard_, axis);
  }

  const Graph& graph_;
  const int64_t shards_;
  const std::optional<DType> sent_;
  const Collectives collectives_;
  Builder builder_;
  Value shard_;  // Which one this chip is.
  IdVector<ValueId, Known> known_;
};

}  // namespace

absl::StatusOr<Graph> ShardGraph(const Graph& graph, int64_t shards,
                                 std::optional<DType> sent) {
  return Sharder(graph, shards, sent).Run();
}

}  // namespace tilewright
