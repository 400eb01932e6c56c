// Compiles ResNet-50 for mk2, runs it, checks it against the host backend, and
// writes its report.

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "cli/commands.h"
#include "examples/resnet50.h"

int main() {
  std::cerr << "ResNet-50 with seeded weights, batch 1, fp32\n";
  // Under `bazel run`, the user's own folder is not the current one.
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  const tilewright::RunFlags flags = {
      .report = {.page =
                     std::filesystem::path(folder == nullptr ? "" : folder) /
                     "demo.html",
                 .title = "ResNet-50"},
      .check = true};
  const auto model = tilewright::Model::FromBytes(tilewright::MakeResNet50());
  return tilewright::Finish(model.ok()
                                ? tilewright::RunCommand(*model, {}, {}, flags)
                                : model.status());
}
