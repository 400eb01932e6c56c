// Routes the messages of a package over the links between its chips. Stage s of
// replica r is chip r * stages + s, so a pipeline's stages are neighbours. All
// replicas send the same messages at the same time. Shards do too, but they
// talk most among themselves, so shard r of stage s is chip s * shards + r.

#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "absl/types/span.h"
#include "backend/machine/topology.h"
#include "backend/program/program.h"

namespace tilewright {

// One use of the links, by all replicas.
struct Message {
  const LinkLoad* load = nullptr;
  int64_t cycles_each = 0;  // For which one message keeps a link busy.
  int64_t cycles = 0;       // The same for all those on the fullest link.
  int64_t latency = 0;
};

class LinkPlan {
 public:
  // `programs` has an entry for each stage. It may be null for stages that are
  // of no interest, and a message to or from those crosses one link.
  LinkPlan(const Target& target, absl::Span<const Program* const> programs);

  int64_t link_count() const { return topology_.link_count(); }

  // The result points into this plan.
  Message MessageOf(int64_t stage, const LinkUse& link);

 private:
  struct Ends {
    int64_t from = -1;
    int64_t to = -1;
  };

  std::vector<Flow> FlowsOf(Ends ends, int64_t peers, int64_t stride,
                            bool is_multicast) const;

  const Target& target_;
  std::vector<const Program*> programs_;
  int64_t shards_;
  int64_t replicas_;  // Or shards.
  Topology topology_;
  std::map<int64_t, Ends> channels_;
  std::map<std::tuple<int64_t, int64_t, int64_t, int64_t, bool>, LinkLoad>
      loads_;
};

}  // namespace tilewright
