// Numbers as the reports write them.

#pragma once

#include <cstdint>
#include <string>

namespace tilewright {

// "1,234,567".
std::string Grouped(int64_t number);

// Zero where `whole` is.
double Share(int64_t part, int64_t whole);

// "12.3%".
std::string Percent(double share);
std::string Percent(int64_t part, int64_t whole);

// "1.20 s", "3.45 ms" or "6.7 us".
std::string Duration(double seconds);

// As in "1,234" or "0.0567": a whole number, or three digits if it is small.
std::string Rate(double per_second);

// "1.20 J", "3.45 mJ" or "6.70 uJ".
std::string Joules(double joules);

}  // namespace tilewright
