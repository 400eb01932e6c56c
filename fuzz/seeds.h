// Small valid inputs of each format.

#pragma once

#include <string>
#include <vector>

namespace tilewright {

std::vector<std::string> ModelSeeds();
std::vector<std::string> IrSeeds();
std::vector<std::string> TensorSeeds();
std::vector<std::string> ExecutableSeeds();
std::vector<std::string> CheckpointSeeds();
std::vector<std::string> ConfigSeeds();
std::vector<std::string> SafetensorsSeeds();

}  // namespace tilewright
