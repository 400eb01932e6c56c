// Tracks which values of a graph under construction depend only on constants,
// and computes them on demand.

#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "ir/builder.h"

namespace tilewright {

class KnownValues {
 public:
  struct Facts {
    // It can be computed at compile time.
    bool known = false;
    // The bytes of the constants it is computed from, capped at its own size.
    int64_t stored = 0;
    // Computing it makes nothing vastly larger than the constants it reads.
    bool affordable = false;
    // The same, or else it is elementwise work and views on what is.
    bool linear = false;
    // A broadcast, an iota or a pad, or a view of one.
    bool generated = false;
    // A small constant, or a small view of small constants that is not
    // `generated`.
    bool tiny = false;
  };

  explicit KnownValues(Builder& builder) : builder_(builder) {}

  const Facts& FactsOf(Value x) { return EntryOf(x.id()).facts; }

  // Returns the value of `x`, which if large is computed only when it is read.
  // Returns nullopt if it is not known, or if an op fails.
  std::optional<Parameter> Compute(Value x);

  // Returns a constant equal to `x`, the same one on each call, or `x` itself
  // if Compute fails.
  Value AsConstant(Value x);

 private:
  struct Entry {
    Facts facts;
    std::optional<Parameter> value;
    Value constant;
  };

  Entry& EntryOf(ValueId id);
  Facts Describe(ValueId id) const;
  bool IsDeferred(const Op& op);
  bool Evaluate(const Op& op);

  Builder& builder_;
  std::deque<Entry> entries_;  // By value. References outlive growth.
};

}  // namespace tilewright
