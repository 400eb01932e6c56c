// A language model's report: how often the steps of its two programs run, and
// what that makes of its speed and its memory.

#pragma once

#include "backend/device.h"
#include "runtime/language/programs.h"
#include "runtime/language/speed_curves.pb.h"

namespace tilewright {

// One sequence's prefill, and one decode step of the batch.
struct LanguageRuns {
  int64_t prompt_tokens = 0;
  int64_t new_tokens = 0;
  StepRuns prefill;  // Summed over the chunks. Each is assumed if it is empty.
  StepRuns decode;
};

// An assumed decode step is the mean of those that make the new tokens.
Profile ReportOf(const LanguagePrograms& programs, const DecoderFacts& facts,
                 const LanguageRuns& runs);

// Of a decode step at the report's lengths.
absl::Status AddWhatIfs(const LanguagePrograms& programs,
                        const Decoder& decoder, Profile& report);

// It compiles decode for each batch size on the curve.
absl::StatusOr<SpeedCurves> CurvesOf(const LanguagePrograms& programs,
                                     const Decoder& decoder,
                                     const Profile& report);

}  // namespace tilewright
