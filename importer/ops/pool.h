// Builds ONNX's pooling ops: pads with the reduction's identity, then reduces
// each window.

#pragma once

#include "importer/node.h"
#include "importer/ops/windows.h"

namespace tilewright::importer {

class Pool {
 public:
  // The window that the node's attributes slide over the image `x`.
  Pool(Node& node, Value x);

  // These two take any tensor with the image's spatial sizes.
  Value Apply(Fn fn, Value x) const;
  // The elements of each window, along a new first axis.
  Value Unfold(Value x, Scalar padding) const;

  // Returns the image's average pool, honouring the node's count_include_pad.
  Value Average(Node& node) const;

 private:
  Value Padded(Value x, Scalar value) const;

  Value image_;
  Dims field_;
  WindowAxes axes_;
  WindowAxes padded_;  // With the padding that ceil_mode adds.
};

}  // namespace tilewright::importer
