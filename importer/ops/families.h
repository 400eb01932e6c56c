// Lists the families of ONNX op importers. Each family is a file with a
// function for each op, and ends with its entries for the op table.

#pragma once

#include "absl/types/span.h"
#include "importer/node.h"  // IWYU pragma: export

namespace tilewright::importer {

using OpEntries = absl::Span<const OpEntry>;

OpEntries ActivationOps();
OpEntries AttentionOps();
OpEntries CastOps();
OpEntries ControlFlowOps();
OpEntries ConvolutionOps();
OpEntries ElementwiseOps();
OpEntries GeneratorOps();
OpEntries IndexingOps();
OpEntries MachineLearningOps();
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
OpEntries SequenceOps();
OpEntries SignalOps();
OpEntries SliceOps();
OpEntries TrainingOps();
OpEntries ViewOps();

// The ops that onnxruntime defines, in onnxruntime/. They have no schema here,
// so their importers state the defaults.
OpEntries OrtAttentionOps();
OpEntries OrtBlockOps();
OpEntries OrtExpertOps();
OpEntries OrtFusedOps();
OpEntries OrtLegacyOps();
OpEntries OrtNormOps();
OpEntries OrtQuantizedOps();

}  // namespace tilewright::importer
