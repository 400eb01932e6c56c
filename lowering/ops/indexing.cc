#include "lowering/ops/indexing.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "backend/machine/cycle_model.h"
#include "backend/machine/machine_model.h"
#include "lowering/layout/partition.h"
#include "lowering/ops/partials.h"
#include "lowering/placement.h"
#include "support/arithmetic.h"

namespace tilewright {
namespace {

// A table's axes, and the indices' second.
enum Axis : uint8_t { kBatch, kRows, kWidth, kCount };
constexpr int64_t kIndexBytes = BytesOf(DType::kI64);

// Compared by the bytes over budget, then by cycles.
using Cost = std::pair<int64_t, int64_t>;

// `block` and `splits` have an entry for each Axis.
Cost GatherCost(const Emitter& emitter, DType dtype, const Dims& block,
                const Dims& splits, bool table_moves) {
  const int64_t table =
      PackedBytes(dtype, block[kBatch] * block[kRows] * block[kWidth]);
  const int64_t indices = block[kBatch] * block[kCount];
  const int64_t results = indices * block[kWidth];
  const int64_t bytes =
      table + indices * kIndexBytes +
      PackedBytes(dtype, results) * (splits[kRows] > 1 ? 2 : 1);
  return {
      std::max<int64_t>(0, bytes - emitter.budget()),
      MachineModel(emitter.target())
              .ExchangeCycles(indices * kIndexBytes +
                              (table_moves ? table : 0)) +
          LoopCycles(emitter.target(), Fn::kArg, dtype, results) + 3 * indices +
          CombineCost(emitter.target(), dtype, dtype, splits[kRows], {results})
              .cycles};
}

struct GatherPlan {
  Layout table;    // With no replicas.
  int64_t copies;  // Of the table. Each serves a share of the indices.
  Cost cost;
};

// Tries powers of two, and gives what is left of the tiles to the width and the
// rows.
GatherPlan PlanGather(const Emitter& emitter, const TensorType& table,
                      int64_t count, bool is_resident) {
  const Dims sizes = Join({table.shape, {count}});
  const int64_t tiles = emitter.tiles();
  const int64_t useful = std::clamp<int64_t>(
      std::max(table.elements(), sizes[kBatch] * count * sizes[kWidth]) /
          kMinBlockElements,
      1, tiles);
  Dims best;
  Cost best_cost = {std::numeric_limits<int64_t>::max(), 0};
  auto each = [&](Axis axis, int64_t room, auto visit) {
    const int64_t most = std::min(sizes[axis], room);
    for (int64_t split = 1; split < 2 * most; split *= 2)
      visit(std::min(split, most));
  };
  each(kBatch, useful, [&](int64_t batches) {
    each(kRows, useful / batches, [&](int64_t rows) {
      each(kCount, useful / batches / rows, [&](int64_t copies) {
        const int64_t left = useful / batches / copies;
        const int64_t columns =
            CeilDiv(sizes[kWidth], CeilDiv(sizes[kWidth], left / rows));
        const Dims splits = {
            batches, rows > 1 ? std::min(sizes[kRows], left / columns) : 1,
            columns, copies};
        Dims block;
        for (size_t i = 0; i < sizes.size(); ++i)
          block.push_back(CeilDiv(sizes[i], splits[i]));
        // A resident table stays all run long, so each byte over an even share
        // counts as a cycle.
        Cost cost = GatherCost(emitter, table.dtype, block, splits,
                               !is_resident || copies > 1);
        if (is_resident && copies == 1) {
          cost.second += (block[kBatch] * block[kRows] * block[kWidth] -
                          table.elements() / tiles) *
                         BytesOf(table.dtype);
        }
        if (cost < best_cost)
          std::tie(best, best_cost) = std::pair(splits, cost);
      });
    });
  });
  Layout layout = Layout::Whole(table.shape);
  for (const Axis axis : {kBatch, kRows, kWidth}) {
    layout.axes[axis] = Cut({0, sizes[axis]}, best[axis]);
  }
  AssignTiles(layout);
  return {std::move(layout), best[kCount], best_cost};
}

// The indices [batch, count] that each block of the table needs.
Layout IndicesFor(const Layout& table, Parts count) {
  const Layout shared = Collapsed(table, {kRows, kWidth});
  return {{table.axes[kBatch], std::move(count)},
          Permutation::Identity(2),
          shared.replicas};
}

}  // namespace

Layout PreferredTableLayout(const Emitter& emitter, const TensorType& table,
                            int64_t count) {
  const GatherPlan plan = PlanGather(emitter, table, count, true);
  return Refine(plan.table, plan.copies, kMinBlockElements);
}

SourceId EmitGather(Emitter& emitter, SourceId table, SourceId indices) {
  const TensorType type = emitter.type(table);
  const int64_t count = emitter.shape(indices)[1];
  GatherPlan plan = PlanGather(emitter, type, count, false);
  const Parts counts =
      Cut({0, count}, plan.copies, 1, plan.table.block_count());
  const std::optional<Layout> home = HomeOf(emitter, table);
  const bool stays =
      home &&
      GatherCost(emitter, type.dtype, Join({home->LargestBlock(), {count}}),
                 {1, std::ssize(home->axes[kRows]), 1, 1}, false) <= plan.cost;
  const Parts served = stays ? Parts{{0, count}} : counts;

  // The result [batch, count, width] of each part of the rows.
  const Layout& held = stays ? *home : plan.table;
  Parts rows = held.axes[kRows];
  for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = {i, 1, rows[i].tile};
  const Layout result{{held.axes[kBatch], served, held.axes[kWidth]},
                      held.order,
                      held.replicas};
  Layout out = WithLeadingAxis(result, rows);
  if (!stays) out = emitter.Rotated(out);

  Layout once = held;
  once.replicas = out.replicas;
  Layout copied = once;
  copied.replicas.clear();
  for (const Part& part : served)
    copied.replicas.push_back(once.replicas[0] + part.tile);

  const BufferId partials = emitter.NewBuffer(
      rows.size() > 1 ? BufferKind::kTemporary : BufferKind::kActivation,
      type.dtype, out);
  emitter.EndStep(Compute{vertex::Gather{type.shape[kRows]},
                          {emitter.Fetch(table, copied),
                           emitter.Fetch(indices, IndicesFor(once, served))},
                          {partials}});
  if (rows.size() > 1) {
    return CombinePartials(emitter, Fn::kOr, emitter.Read(partials), result,
                           Expr::Identity(type.dtype));
  }
  return emitter.Apply(
      op::Reshape{{type.shape[kBatch], count, type.shape[kWidth]}},
      emitter.Read(partials));
}

SourceId EmitScatter(Emitter& emitter, const op::Scatter& scatter,
                     const Sources& operands, const std::optional<Layout>& home,
                     bool may_overwrite) {
  const auto [table, indices, updates] =
      std::tie(operands[0], operands[1], operands[2]);
  const TensorType type = emitter.type(table);
  const int64_t count = emitter.shape(indices)[1];

  const Layout layout =
      home ? *home
           : emitter.Rotated(PreferredTableLayout(emitter, type, count));
  const BufferId out = home && may_overwrite
                           ? emitter.Fetch(table, layout)
                           : Materialise(emitter, table, layout);

  const Dims block = layout.LargestBlock();
  const int64_t bytes = block[kBatch] * count *
                        (kIndexBytes + block[kWidth] * BytesOf(type.dtype));
  const int64_t rounds = std::min(
      kMaxIndexRounds, CeilDiv(bytes, std::max<int64_t>(1, emitter.budget())));
  for (const Part& round : Cut({0, count}, rounds)) {
    Layout rows = Collapsed(layout, {kRows});
    rows.axes[kRows] = {round};
    emitter.EndStep(
        Compute{vertex::Scatter{type.shape[kRows], scatter.fn},
                {emitter.Fetch(indices, IndicesFor(layout, {round})),
                 emitter.Fetch(updates, rows)},
                {out}});
  }
  return emitter.program().buffers[out].kind == BufferKind::kAlias
             ? table
             : emitter.Read(out);
}

}  // namespace tilewright
