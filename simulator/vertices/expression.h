// Evaluates an elementwise expression over a block. Each instruction is applied
// to many elements at a time.

#pragma once

#include <optional>
#include <vector>

#include "ir/expr.h"
#include "simulator/vertices/operand.h"

namespace tilewright {

// An expression prepared for blocks with the given shapes and strides.
class BoundExpr {
 public:
  // In an epilogue, argument 0 is the sums and the inputs come after.
  BoundExpr(const Expr& expr, bool is_epilogue, Operands inputs,
            const Operand& output);

  // `sums` are lanes with the output's dense strides. They may be the output.
  void Run(void* sums, Operands inputs, const Operand& output,
           Scratch& scratch) const;

 private:
  // Where an instruction's lanes are.
  struct Register {
    std::byte* own;
    const void* lanes;
    const std::byte* elements;  // Of an argument that has more than one.
  };

  void Start(size_t at, void* sums, Operands inputs, Register& state,
             Scratch& scratch) const;

  Expr expr_;
  int64_t first_input_;
  int64_t elements_;
  DenseForm output_;
  std::vector<std::optional<DenseForm>> forms_;  // By instruction.
  bool needs_positions_;
};

}  // namespace tilewright
