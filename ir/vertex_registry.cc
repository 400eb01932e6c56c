#include "ir/vertex_registry.h"

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"
#include "support/text.h"

namespace tilewright {
namespace {

// Vertices are only ever added, so pointers to them last.
struct Registry {
  std::mutex mutex;
  std::map<std::string, CustomVertex, std::less<>> vertices;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

}  // namespace

absl::Status RegisterVertex(std::string_view name, CustomVertex vertex) {
  if (name.empty() || !vertex.kernel || !vertex.cycles)
    return Invalid("a vertex needs a name, a kernel and a cycle formula");
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  if (!registry.vertices.emplace(name, std::move(vertex)).second) {
    return absl::AlreadyExistsError("there is a vertex " + Quoted(name) +
                                    " already");
  }
  return absl::OkStatus();
}

absl::StatusOr<const CustomVertex*> FindVertex(std::string_view name) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto found = registry.vertices.find(name);
  if (found != registry.vertices.end()) return &found->second;
  return Invalid("the vertex ", Quoted(name),
                 " is not registered. Only a program that calls RegisterVertex "
                 "for it can run it");
}

std::vector<double> NumbersOf(absl::Span<const Scalar> parameters) {
  std::vector<double> numbers;
  numbers.reserve(parameters.size());
  for (const Scalar one : parameters) numbers.push_back(one.ToDouble());
  return numbers;
}

}  // namespace tilewright
