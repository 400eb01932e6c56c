#include "transforms/quantisation/pack_activations.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/footprint.h"
#include "transforms/matching.h"
#include "transforms/quantisation/packed.h"
#include "transforms/remove_dead.h"

namespace tilewright {
namespace {

bool Computes(const Op& op) {
  return IsProduct(op) || op.Is<op::Map>() || op.Is<op::Reduce>() ||
         op.Is<op::Window>();
}

class Packer {
 public:
  Packer(const Graph& graph, const FormatOfNode& format_of)
      : graph_(graph), format_of_(format_of), values_(graph.value_count()) {
    ChooseFactors();
    ChooseLasting();
  }

  absl::StatusOr<Graph> Build(size_t results) {
    for (const Op& op : graph_.ops()) {
      ABSL_RETURN_IF_ERROR(Add(op));
    }
    for (size_t i = 0; i < graph_.outputs().size(); ++i) {
      const auto& [name, id] = graph_.outputs()[i];
      const auto stored = axes_.lower_bound({id, Packing()});
      const bool shows_packed =
          i >= results && stored != axes_.end() && stored->first.first == id;
      builder_.set_origin(graph_.producer(id).origin);
      builder_.AddOutput(
          name, shows_packed ? Read(id, stored->first.second) : values_[id]);
    }
    return builder_.Finish();
  }

 private:
  using Key = std::pair<ValueId, Packing>;

  // The tensor in memory that a value is a view of, and what `axis` is there.
  ValueId SourceOf(ValueId id, int64_t& axis) const {
    for (; GroupViewOf(graph_.producer(id), id);
         id = graph_.producer(id).operands[0]) {
      const Op& op = graph_.producer(id);
      if (const auto* permute = op.As<op::Permute>())
        axis = permute->from.sources()[axis];
      if (!op.Is<op::Reshape>()) continue;
      const Dims& from = graph_.type(op.operands[0]).shape;
      if (from.empty()) break;
      const int64_t wanted = std::exchange(axis, std::ssize(from) - 1);
      for (const ReshapeGroup& group : GroupAxes(from, graph_.type(id).shape)) {
        if (absl::c_linear_search(group.to, wanted)) axis = group.from.back();
      }
    }
    return id;
  }

  void ChooseFactors() {
    for (const Op& op : graph_.ops()) {
      const std::optional<Packing> format =
          IsProduct(op) ? format_of_(op.origin.node) : std::nullopt;
      for (size_t i = 0; format && i < 2; ++i) {
        // Groups lie along the rows of the matrices that are multiplied.
        int64_t axis = op.Is<op::Matmul>() ? 2 : i == 0 ? 1 : 0;
        const ValueId source = SourceOf(op.operands[i], axis);
        const Op& maker = graph_.producer(source);
        if (graph_.type(source).dtype == DType::kBF16 &&
            !maker.Is<op::Constant>() && !maker.Is<op::Unpack>())
          axes_.try_emplace({source, *format}, axis);
      }
    }
  }

  void ChooseLasting() {
    const Footprint footprint(graph_, /*carried=*/0);
    OpId next_product(graph_.ops().size());
    for (const Op& op : std::views::reverse(graph_.ops())) {
      const std::optional<Packing> format =
          Computes(op) ? format_of_(op.origin.node) : std::nullopt;
      if (format) {
        const ValueId id = op.results[0];
        const TensorType& type = graph_.type(id);
        if (type.dtype == DType::kBF16 && !IsSmall(type) &&
            footprint.last_use(id) > next_product)
          axes_.try_emplace({id, *format},
                            op.Is<op::Conv>() ? 1 : type.rank() - 1);
      }
      if (IsProduct(op)) next_product = op.id;
    }
  }

  absl::Status Add(const Op& op) {
    builder_.set_origin(op.origin);
    const std::optional<Packing> format =
        Computes(op) ? format_of_(op.origin.node) : std::nullopt;
    Values operands;
    for (const ValueId id : op.operands)
      operands.push_back(format ? Read(id, *format) : values_[id]);
    OpAttrs attrs = op.attrs;
    for (GraphRef* body : BodiesOf(attrs)) {
      ABSL_ASSIGN_OR_RETURN(
          Graph own,
          PackActivations(**body, format_of_, (*body)->outputs().size()));
      *body = std::make_shared<Graph>(std::move(own));
    }
    const Values results = builder_.AddMulti(std::move(attrs), operands);
    for (size_t i = 0; i < results.size(); ++i) {
      values_[op.results[i]] = results[i];
      if (!op.Is<op::Input>()) Store(op.results[i]);
    }
    // No unpacked copy outlasts a conv or matmul.
    if (IsProduct(op)) unpacked_.clear();
    return builder_.status();
  }

  void Store(ValueId id) {
    for (auto at = axes_.lower_bound({id, Packing()});
         at != axes_.end() && at->first.first == id; ++at)
      PackedForm(at->first);
  }

  const Packed& PackedForm(const Key& key) {
    const auto [entry, is_new] = packed_.try_emplace(key);
    if (!is_new) return entry->second;
    Value x = values_[key.first];
    // A bf16 copy of an f32 tensor would only round twice.
    if (const auto* map = MadeBy<op::Map>(x);
        map != nullptr && map->expr.is_cast() &&
        SourcesOf(x)[0].dtype() == DType::kF32)
      x = SourcesOf(x)[0];
    const op::Pack pack = BlockFloatsAlong(key.second, x.rank(), axes_.at(key));
    const Values parts = builder_.AddMulti(pack, {x});
    CHECK_OK(builder_.status());
    return entry->second = {Unpacking::Of(pack.format, pack.codes, pack.scales,
                                          DType::kBF16),
                            parts[0], parts[1]};
  }

  // A value as a node that has this format reads it.
  Value Read(ValueId id, Packing format) {
    const Key key(id, format);
    if (const auto found = unpacked_.find(key); found != unpacked_.end())
      return found->second;
    Value read = values_[id];
    const Op& op = graph_.producer(id);
    if (axes_.contains(key)) {
      read = PackedForm(key).Unpacked();
    } else if (const std::optional<GroupView> view = GroupViewOf(op, id)) {
      const Value inner = Read(op.operands[0], format);
      if (inner != values_[op.operands[0]]) read = Viewed(inner, *view);
    }
    return unpacked_[key] = read;
  }

  const Graph& graph_;
  const FormatOfNode& format_of_;
  Builder builder_;
  IdVector<ValueId, Value> values_;
  std::map<Key, int64_t> axes_;  // Of the tensors that are packed.
  std::map<Key, Packed> packed_;
  std::map<Key, Value> unpacked_;
};

}  // namespace

absl::StatusOr<Graph> PackActivations(const Graph& graph,
                                      const FormatOfNode& format_of,
                                      size_t results) {
  ABSL_ASSIGN_OR_RETURN(const Graph packed,
                        Packer(graph, format_of).Build(results));
  return RemoveDead(packed);
}

}  // namespace tilewright
