// The families of ops. Each is a file with a function for each op, and ends
// with its rows of the table.

#pragma once

#include "absl/types/span.h"
#include "importer/node.h"  // IWYU pragma: export

namespace tilewright::importer {

using OpEntries = absl::Span<const OpEntry>;

OpEntries ActivationOps();
OpEntries CastOps();
OpEntries ControlFlowOps();
OpEntries ConvolutionOps();
OpEntries ElementwiseOps();
OpEntries GeneratorOps();
OpEntries IndexingOps();
OpEntries MatrixOps();
OpEntries NormalizationOps();
OpEntries PoolingOps();
OpEntries QuantizationOps();
OpEntries RandomOps();
OpEntries RecurrentOps();
OpEntries ReductionOps();
OpEntries ResizeOps();
OpEntries SamplingOps();
OpEntries SelectionOps();
OpEntries SignalOps();
OpEntries SliceOps();
OpEntries ViewOps();

}  // namespace tilewright::importer
