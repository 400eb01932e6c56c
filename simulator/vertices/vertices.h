// Runs one vertex on one tile. It touches only the blocks that it is given.

#pragma once

#include "backend/vertex.h"
#include "simulator/vertices/operand.h"
#include "support/status.h"

namespace tilewright {

class Target;

struct VertexCall {
  const Target& target;
  Operands inputs;
  Operands outputs;
  Scratch& scratch;
};

// Only an index out of range fails.
absl::Status RunVertex(const Vertex& vertex, const VertexCall& call);

// Each kind of vertex, by the file that has it.
// conv.cc
void Run(const vertex::Conv& conv, const VertexCall& call);
// reductions.cc
void Run(const vertex::Reduce& reduce, const VertexCall& call);
void Run(const vertex::Window& window, const VertexCall& call);
// lines.cc
void Run(const vertex::Scan& scan, const VertexCall& call);
void Run(const vertex::Sort& sort, const VertexCall& call);
// indexing.cc
void Run(const vertex::Iota& iota, const VertexCall& call);
absl::Status Run(const vertex::Gather& gather, const VertexCall& call);
absl::Status Run(const vertex::Scatter& scatter, const VertexCall& call);

}  // namespace tilewright
