#include "report/rollups.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace tilewright {
namespace {

using Group = Profile::Rollups::Group;
using Groups = google::protobuf::RepeatedPtrField<Group>;
using Path = std::vector<std::string>;

// Deeper modules count under their ancestor at this depth.
constexpr size_t kMaxDepth = 16;

// PyTorch's older exporter repeats a list's name in its members', as in
// "/layer1/layer1.0/conv1/Conv", and ends with the op.
std::string ModuleOf(const std::string& node) {
  if (node.find_first_of("/.") == std::string::npos) return "";
  Path scopes = absl::StrSplit(node, '/', absl::SkipEmpty());
  if (node.starts_with('/') && !scopes.empty()) scopes.pop_back();
  Path kept;
  for (const std::string& scope : scopes) {
    if (!kept.empty() && scope.starts_with(kept.back() + ".")) kept.pop_back();
    kept.push_back(scope);
  }
  return absl::StrJoin(kept, ".");
}

bool IsIndex(const std::string& part) {
  return part == "*" || std::ranges::all_of(part, absl::ascii_isdigit);
}

// A group, while it is being summed.
class Sum {
 public:
  void Add(const Profile::Layer& layer) {
    group_.set_op(group_.count() == 0 || group_.op() == layer.op() ? layer.op()
                                                                   : "");
    group_.set_count(group_.count() + 1);
    group_.set_cycles(group_.cycles() + layer.cycles());
    group_.set_macs(group_.macs() + layer.macs());
    group_.set_energy(group_.energy() + layer.energy());
    at_peak_ += layer.utilisation() * static_cast<double>(layer.cycles());
  }

  // Children with one name are told apart by `kind`.
  Sum& Child(const std::string& name, const std::string& kind = "") {
    return children_[{name, kind}];
  }

  void AddMember(const std::string& name) { members_.insert(name); }

  // A child with one member takes that member's name. With `counts_members`,
  // the members take the place of the layers in each count.
  void ListChildren(int64_t all_cycles, Groups& groups,
                    bool counts_members = false) const {
    for (const auto& [key, child] : children_) {
      Group& group = *groups.Add() = child.group_;
      group.set_name(child.members_.size() == 1 && !counts_members
                         ? *child.members_.begin()
                         : key.first);
      if (counts_members) group.set_count(std::ssize(child.members_));
      // Layers that were compiled as one loop have a star in their name
      // already.
      if (std::ranges::any_of(child.members_, [](const std::string& name) {
            return name.find('*') != std::string::npos;
          }))
        group.set_count(1);
      const auto cycles = static_cast<double>(group.cycles());
      group.set_share(cycles /
                      static_cast<double>(std::max<int64_t>(all_cycles, 1)));
      group.set_utilisation(child.at_peak_ / std::max(cycles, 1.0));
      child.ListChildren(all_cycles, *group.mutable_children());
    }
    std::ranges::stable_sort(groups, std::greater(), &Group::cycles);
  }

 private:
  Group group_;
  double at_peak_ = 0;
  std::set<std::string> members_;
  std::map<std::pair<std::string, std::string>, Sum> children_;
};

}  // namespace

void AddRollups(Profile& profile) {
  Sum ops;
  Sum modules;
  Sum blocks;
  Sum layers;
  int64_t cycles = 0;
  for (Profile::Layer& layer : *profile.mutable_layers()) {
    if (layer.module().empty()) layer.set_module(ModuleOf(layer.name()));
    cycles += layer.cycles();
    ops.Child(layer.op()).Add(layer);

    Path path = absl::StrSplit(layer.module(), '.', absl::SkipEmpty());
    path.resize(std::min(path.size(), kMaxDepth));
    Sum* node = &modules;
    for (const std::string& part : path.empty() ? Path{"(no module)"} : path)
      (node = &node->Child(part))->Add(layer);

    Path pattern = path;
    std::ranges::replace_if(pattern, IsIndex, "*");
    const auto depth = std::ranges::find(pattern, "*") - pattern.begin() + 1;
    const bool repeats = depth <= std::ssize(pattern);
    Sum& alike = layers.Child(
        repeats ? absl::StrJoin(pattern, ".") : layer.name(), layer.op());
    alike.Add(layer);
    alike.AddMember(layer.name());
    if (!repeats) continue;
    Sum& block = blocks.Child(
        absl::StrJoin(pattern.begin(), pattern.begin() + depth, "."));
    block.Add(layer);
    block.AddMember(path[depth - 1]);
  }
  Profile::Rollups& all = *profile.mutable_rollups();
  all.Clear();
  ops.ListChildren(cycles, *all.mutable_by_op());
  modules.ListChildren(cycles, *all.mutable_by_module());
  blocks.ListChildren(cycles, *all.mutable_by_block(), /*counts_members=*/true);
  layers.ListChildren(cycles, *all.mutable_by_layer());
}

}  // namespace tilewright
