#include "transforms/stages/messages.h"

#include <algorithm>
#include <optional>

#include "ir/compose.h"
#include "ir/rewriter.h"
#include "support/arithmetic.h"
#include "transforms/memory/replay.h"

namespace tilewright {
namespace {

constexpr int64_t kMostPieces = 256;

// Each piece has a channel of its own, past those of whole messages.
int64_t ChannelOf(int64_t channel, int64_t piece) {
  return ((channel + 1) << 32) + piece;
}

}  // namespace

absl::StatusOr<Graph> CutMessages(const Graph& graph, int64_t most) {
  return Rewriter::Run(
      graph, [&](const Op& op, Rewriter& rewriter) -> std::optional<Values> {
        Builder& builder = rewriter.builder();
        if (op.Is<op::Loop>()) {
          const absl::StatusOr<OpAttrs> attrs = WithBodies(
              op, [&](const Graph& body) { return CutMessages(body, most); });
          builder.Fail(attrs.status());
          return builder.AddMulti(attrs.value_or(op.attrs),
                                  rewriter.OperandsOf(op));
        }
        const auto* put = op.As<op::Put>();
        const auto* get = op.As<op::Get>();
        if (put == nullptr && get == nullptr) return std::nullopt;
        const TensorType type =
            put != nullptr ? graph.type(op.operands[0]) : get->type;
        if (type.packed_bytes() <= most) return std::nullopt;
        const int64_t all = type.elements();
        const int64_t each = CeilDiv(
            all, std::min(kMostPieces, CeilDiv(2 * type.packed_bytes(), most)));
        Values pieces;
        for (int64_t first = 0; first < all; first += each) {
          const int64_t size = std::min(each, all - first);
          if (put != nullptr) {
            builder.AddMulti(op::Put{ChannelOf(put->channel, first / each)},
                             {Slice(Reshape(rewriter[op.operands[0]], {all}), 0,
                                    first, size)});
          } else {
            pieces.push_back(builder.Add(
                op::Remote(),
                {builder.Add(op::Get{ChannelOf(get->channel, first / each),
                                     {type.dtype, {size}}})}));
          }
        }
        return put != nullptr ? Values()
                              : Values{Reshape(Concat(pieces, 0), type.shape)};
      });
}

}  // namespace tilewright
