#include "runtime/segment_cache.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/time/clock.h"
#include "backend/host/host_device.h"
#include "compiler/resent_inputs.h"

namespace tilewright {
namespace {

constexpr size_t kMaxVariants = 8;
// Up to this many bytes of weights, each shape keeps them on tiles of its own.
constexpr int64_t kMaxRepeatedBytes = 8 << 20;

bool Matches(const Bindings& key, const Bindings& bindings) {
  return std::ranges::equal(
      key, bindings, [](const auto& held, const auto& given) {
        return held.first == given.first &&
               held.second.type == given.second.type &&
               (!held.second.value || held.second.value == given.second.value);
      });
}

}  // namespace

SegmentCache::SegmentCache(const Model& model, const Options& options,
                           Peaks peaks)
    : model_(model),
      peaks_(std::move(peaks)),
      backend_(std::make_unique<Backend>(options)),
      compiled_(model.segment_count()) {}

SegmentCache::SegmentCache(Model model, CompiledSegment only)
    : model_(std::move(model)), compiled_(1) {
  compiled_[0].push_back(std::move(only));
}

absl::StatusOr<CompiledSegment*> SegmentCache::Get(int segment,
                                                   const Bindings& bindings) {
  Bindings read = model_.ReadBy(segment, bindings);
  std::list<CompiledSegment>& variants = compiled_[segment];
  const auto known = std::ranges::find_if(
      variants,
      [&](const CompiledSegment& one) { return Matches(one.key, read); });
  if (known != variants.begin() && variants.front().renew)
    variants.front().device = variants.front().renew();
  if (known != variants.end()) {
    variants.splice(variants.begin(), variants, known);
  } else {
    const absl::Time start = absl::Now();
    ABSL_ASSIGN_OR_RETURN(const ImportedSegment imported,
                          model_.Import(segment, read));
    if (imported.cut_before) {
      Cut(segment, *imported.cut_before);
      return Get(segment, bindings);
    }
    ABSL_ASSIGN_OR_RETURN(CompiledSegment compiled,
                          Compile(imported, std::move(read)));
    compiled.notes.set_compile_seconds(
        absl::ToDoubleSeconds(absl::Now() - start));
    variants.push_front(std::move(compiled));
    if (variants.size() > kMaxVariants) variants.pop_back();
  }
  return &variants.front();
}

void SegmentCache::Cut(int segment, int cut_before) {
  model_ = model_.Cut(segment, cut_before);
  compiled_[segment].clear();
  while (std::ssize(compiled_) < model_.segment_count()) {
    compiled_.emplace(compiled_.begin() + segment);
  }
}

absl::StatusOr<CompiledSegment> SegmentCache::Compile(
    const ImportedSegment& imported, Bindings bindings) {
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
    if (const absl::Status status = backend_->Supports(op); !status.ok()) {
      compiled.notes.add_host_ops(op.origin.node);
      compiled.notes.add_host_op_reasons(status.message());
    }
  }
  compiled.falls_back = !compiled.notes.host_ops().empty();
  for (const auto& [node, reason] : imported.host_nodes) {
    compiled.notes.add_host_ops(node);
    compiled.notes.add_host_op_reasons(reason);
  }
  if (compiled.falls_back) {
    compiled.device = MakeHostDevice(graph);
    return compiled;
  }
  auto is_fed = [&](const std::string& name) {
    return absl::c_any_of(model_.inputs(), [&](const Declaration& input) {
      return input.name == name;
    });
  };
  if (const auto warning = WarnOfResentInputs(graph, is_fed))
    compiled.notes.add_warnings(*warning);
  ABSL_ASSIGN_OR_RETURN(
      Backend::DeviceMaker make,
      backend_->Prepare({graph, model_.segment_count() > 1, peaks_}));
  compiled.device = make();
  if (compiled.device->profile().memory().weight_bytes() > kMaxRepeatedBytes)
    compiled.renew = std::move(make);
  return compiled;
}

}  // namespace tilewright
