// Runs one vertex on one tile. It touches only the blocks that it is given.

#pragma once

#include <functional>

#include "backend/program/vertex.h"
#include "simulator/vertices/operand.h"
#include "support/status.h"

namespace tilewright {

class Target;

struct VertexCall {
  const Target& target;
  Operands inputs;
  Operands outputs;
  Scratch& scratch;  // The caller resets it between calls.
};

// A vertex with its loops precomputed for one set of block shapes and strides.
// Most tiles of a step share one of a few. It serves one thread for one step.
// Only an index out of range fails.
using BoundVertex = std::function<absl::Status(const VertexCall&)>;

// Prepares `vertex` for calls whose blocks have the same geometries as those of
// `like`. The vertex must outlive the result.
BoundVertex BindVertex(const Vertex& vertex, const VertexCall& like);

// Each kind of vertex, by the file that has it. The rarer ones prepare nothing.
// conv.cc
BoundVertex Bind(const vertex::Conv& conv, const VertexCall& like);
// packing.cc
void Run(const vertex::Pack& pack, const VertexCall& call);
BoundVertex Bind(const vertex::Unpack& unpack, const VertexCall& like);
// reductions.cc
BoundVertex Bind(const vertex::Reduce& reduce, const VertexCall& like);
BoundVertex Bind(const vertex::Window& window, const VertexCall& like);
// lines.cc
void Run(const vertex::Scan& scan, const VertexCall& call);
void Run(const vertex::Sort& sort, const VertexCall& call);
absl::Status Run(const vertex::Custom& custom, const VertexCall& call);
// indexing.cc
void Run(const vertex::Iota& iota, const VertexCall& call);
BoundVertex Bind(const vertex::Gather& gather, const VertexCall& like);
BoundVertex Bind(const vertex::Scatter& scatter, const VertexCall& like);

}  // namespace tilewright
