#include "runtime/replicas/launch.h"

#include <cstdlib>

#include "absl/strings/numbers.h"

namespace tilewright {
namespace {

int AtLeast(int least, const char* variable) {
  const char* text = std::getenv(variable);
  int value = 0;
  return text != nullptr && absl::SimpleAtoi(text, &value) && value > least
             ? value
             : least;
}

}  // namespace

int ProcessRank() { return AtLeast(0, "OMPI_COMM_WORLD_RANK"); }
int ProcessCount() { return AtLeast(1, "OMPI_COMM_WORLD_SIZE"); }

}  // namespace tilewright
