// Compiles ResNet-50 for mk2, runs it, and checks it against the host backend.

#include <iostream>

#include "cli/commands.h"
#include "examples/resnet50.h"

int main() {
  std::cerr << "ResNet-50 with seeded weights, batch 1, fp32\n";
  const auto model = tilewright::Model::FromBytes(tilewright::MakeResNet50());
  return tilewright::Finish(
      model.ok() ? tilewright::RunCommand(*model, {}, {}, {.check = true})
                 : model.status());
}
