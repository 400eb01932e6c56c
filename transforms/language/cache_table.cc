#include "transforms/language/cache_table.h"

#include "ir/compose.h"

// Block b of sequence s has the "place" b * sequences + s, so one block of all
// sequences lies together.
//
// In remote memory the table is [places, heads, block, width], and a matmul
// streams a block from where it lies. On the tiles it is [block, places + 1,
// heads * width], so that each tile has a share of every block. A scatter must
// then put a row in each position, and all but the new ones go to the spare
// place.

namespace tilewright {
namespace {

double Real(int64_t count) { return static_cast<double>(count); }

}  // namespace

Value CacheTable::Write(const std::string& name, Value rows, Value starts,
                        Value slot) const {
  const Value places = starts / Real(shape_.block) * Real(shape_.sequences) +
                       slot + Iota(rows.builder(), {sequences()}, 0);
  // Which run of `tokens` positions it is, within its block.
  const Value runs = starts % Real(shape_.block) / Real(tokens());
  return is_remote_ ? WriteRemote(name, rows, places, runs)
                    : WriteOnTiles(name, rows, places, runs);
}

Value CacheTable::WriteRemote(const std::string& name, Value rows, Value places,
                              Value runs) const {
  Builder& builder = rows.builder();
  const Value table = builder.Constant(Parameter::Cache(
      name,
      {rows_.dtype,
       {shape_.blocks * shape_.sequences, heads(), shape_.block, width()}}));
  const Value indices =
      (Unsqueeze(places, 1) * Real(heads()) + Iota(builder, {1, heads()}, 1)) *
          Real(shape_.block / tokens()) +
      Unsqueeze(runs, 1);
  return builder.Add(op::StoreRows(),
                     {builder.Add(op::Remote(), {table}),
                      Reshape(indices, {1, indices.elements()}),
                      Reshape(MoveAxis(rows, 1, 2),
                              {1, indices.elements(), tokens() * width()})});
}

Value CacheTable::WriteOnTiles(const std::string& name, Value rows,
                               Value places, Value runs) const {
  Builder& builder = rows.builder();
  const int64_t spare = shape_.blocks * shape_.sequences;
  const int64_t row = heads() * width();
  const Value table = builder.Constant(
      Parameter::Cache(name, {rows_.dtype, {shape_.block, spare + 1, row}}));
  const Value is_new = Equal(
      Iota(builder, {shape_.block / tokens(), tokens(), sequences()}, 0), runs);
  const Value indices = Select(is_new, places, Like(places, Real(spare)));
  // The select has each tile make its own copies of the rows.
  const Value updates =
      Select(Unsqueeze(is_new, 3),
             MoveAxis(Reshape(rows, {sequences(), tokens(), row}), 0, 1),
             Full(builder, {rows_.dtype}));
  return builder.Add(op::Scatter(),
                     {table, Reshape(indices, {shape_.block, sequences()}),
                      Reshape(updates, {shape_.block, sequences(), row})});
}

Value CacheTable::Read(Value table, Value block, Value slot) const {
  Builder& builder = table.builder();
  const int64_t groups = sequences() * heads();
  if (is_remote_) {
    // A run has one sequence or all.
    const Value index = block * Real(shape_.sequences / sequences()) + slot;
    return builder.Add(op::Remote(),
                       {builder.Add(op::Pick{{groups, shape_.block, width()}},
                                    {index, table})});
  }
  const Value places = block * Real(shape_.sequences) + slot +
                       Iota(builder, {1, sequences()}, 1);
  const Value rows = builder.Add(
      op::Gather(), {table, BroadcastTo(places, {shape_.block, sequences()})});
  return MoveAxis(Reshape(rows, {shape_.block, groups, width()}), 0, 1);
}

}  // namespace tilewright
