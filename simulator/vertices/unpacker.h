// Turns a block of codes into floats, with the scales and zero points of the
// groups that it touches.
#pragma once

#include <vector>

#include "ir/packing.h"
#include "simulator/vertices/operand.h"

namespace tilewright {

// It is prepared for blocks with the geometries of `codes` and `grouped`.
class Unpacker {
 public:
  Unpacker(const Unpacking& how, const Operand& codes, Operands grouped);

  // Gives the values in row-major order. Integers come as floats too.
  const float* Run(const Operand& codes, Operands grouped,
                   Scratch& scratch) const;

 private:
  // Gives each element its group's value of operand `index`, times `factor`.
  const float* ForEachElement(size_t index, const Operand& codes,
                              const Operand& operand, float factor,
                              Scratch& scratch) const;

  const Unpacking& how_;
  absl::InlinedVector<PerGroup, 2> operands_;
  bool rounds_;
  DenseForm codes_;
  std::vector<DenseForm> forms_;
};

}  // namespace tilewright
