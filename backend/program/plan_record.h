// A plan as the report shows it.

#pragma once

#include <cstdint>
#include <string>

namespace tilewright {

struct PlanRecord {
  std::string name;
  std::string text;
  int64_t estimated_cycles = 0;
  int64_t temporary_bytes = 0;
  int64_t first_step = 0;
  int64_t end_step = 0;
  // Whether it is of a kind whose cycles no measurement confirms.
  bool is_unconfirmed = false;
  // How much faster the same splits would be in one step, by the estimate.
  int64_t serial_cycles = 0;
};

}  // namespace tilewright
