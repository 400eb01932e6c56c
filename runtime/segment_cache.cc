#include "runtime/segment_cache.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/time/clock.h"
#include "backend/host/host_backend.h"
#include "runtime/simulator_backend.h"

namespace tilewright {
namespace {

// Each holds the weights in its own tile memory, so not many are kept.
constexpr size_t kMaxVariants = 8;

bool Matches(const Bindings& key, const Bindings& bindings) {
  return std::ranges::equal(
      key, bindings, [](const auto& held, const auto& given) {
        return held.first == given.first &&
               held.second.type == given.second.type &&
               (!held.second.value || held.second.value == given.second.value);
      });
}

}  // namespace

SegmentCache::SegmentCache(const Model& model, const Options& options)
    : model_(model),
      host_(MakeHostBackend()),
      preferred_(options.backend == BackendKind::kHost
                     ? MakeHostBackend()
                     : MakeSimulatorBackend(options)),
      compiled_(model.segment_count()) {}

absl::StatusOr<CompiledSegment*> SegmentCache::Get(int segment,
                                                   const Bindings& bindings) {
  Bindings read;
  for (const std::string& name : model_.SegmentInputs(segment)) {
    if (const auto bound = bindings.find(name); bound != bindings.end())
      read.insert(*bound);
  }
  std::list<CompiledSegment>& variants = compiled_[segment];
  const auto known = std::ranges::find_if(
      variants,
      [&](const CompiledSegment& one) { return Matches(one.key, read); });
  if (known != variants.end()) {
    variants.splice(variants.begin(), variants, known);
  } else {
    ABSL_ASSIGN_OR_RETURN(CompiledSegment compiled,
                          Compile(segment, std::move(read)));
    variants.push_front(std::move(compiled));
    if (variants.size() > kMaxVariants) variants.pop_back();
  }
  return &variants.front();
}

absl::StatusOr<CompiledSegment> SegmentCache::Compile(int segment,
                                                      Bindings bindings) {
  const absl::Time start = absl::Now();
  ABSL_ASSIGN_OR_RETURN(const ImportedSegment imported,
                        model_.Import(segment, bindings));
  const Graph& graph = imported.graph;
  CompiledSegment compiled{.key = std::move(bindings)};
  for (auto& [name, binding] : compiled.key) {
    if (!absl::c_linear_search(imported.specialised_on, name))
      binding.value.reset();
  }
  compiled.notes.mutable_specialised_on()->Assign(
      imported.specialised_on.begin(), imported.specialised_on.end());
  for (const ValueId input : graph.inputs())
    compiled.inputs.push_back(graph.input_name(input));
  for (const auto& [name, value] : graph.outputs()) {
    compiled.outputs.emplace_back(name, graph.type(value));
  }
  for (const Op& op : graph.ops()) {
    if (const absl::Status status = preferred_->Supports(op); !status.ok()) {
      compiled.notes.add_host_ops(op.origin.node);
      compiled.notes.add_host_op_reasons(status.message());
    }
  }
  Backend& backend = compiled.notes.host_ops().empty() ? *preferred_ : *host_;
  ABSL_ASSIGN_OR_RETURN(compiled.executable,
                        backend.Compile(graph, /*state=*/0));
  compiled.notes.set_compile_seconds(
      absl::ToDoubleSeconds(absl::Now() - start));
  return compiled;
}

}  // namespace tilewright
