// One tensor of a key/value cache, in a graph under construction: the keys, the
// values, or the codes or scales of either. The same tensor serves runs of any
// number of sequences and tokens.

#pragma once

#include <string>

#include "ir/builder.h"
#include "ir/module.h"

namespace tilewright {

class CacheTable {
 public:
  // Each run brings `rows` [sequences, tokens, heads, width].
  CacheTable(const CacheShape& shape, bool is_remote, TensorType rows)
      : shape_(shape), is_remote_(is_remote), rows_(std::move(rows)) {}

  // Gives the table with the rows in it. `starts` has each sequence's position,
  // which is a multiple of the tokens. `slot` is the place of the first
  // sequence.
  Value Write(const std::string& name, Value rows, Value starts,
              Value slot) const;

  // One block of each sequence, as [sequences * heads, block, width].
  Value Read(Value table, Value block, Value slot) const;

 private:
  Value WriteRemote(const std::string& name, Value rows, Value places,
                    Value runs) const;
  Value WriteOnTiles(const std::string& name, Value rows, Value places,
                     Value runs) const;

  int64_t sequences() const { return rows_.shape[0]; }
  int64_t tokens() const { return rows_.shape[1]; }
  int64_t heads() const { return rows_.shape[2]; }
  int64_t width() const { return rows_.shape[3]; }

  CacheShape shape_;
  bool is_remote_;
  TensorType rows_;
};

}  // namespace tilewright
