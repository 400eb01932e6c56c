#include "report/sweep_files.h"

#include "report/page.h"
#include "report/sweep_table.h"
#include "support/files.h"

namespace tilewright {

bool SweepFiles::Update(const SweepResult& sweep) {
  if (std::exchange(rows_, sweep.rows_size()) != sweep.rows_size()) {
    if (!csv_.empty()) status_.Update(WriteFile(csv_, ToCsv(sweep)));
    if (!page_.empty()) status_.Update(WriteFile(page_, ToPage(sweep, title_)));
  }
  return status_.ok();
}

}  // namespace tilewright
