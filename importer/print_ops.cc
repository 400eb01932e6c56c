// Prints the page of supported ops.

#include <iostream>

#include "importer/op_table.h"

int main() {
  std::cout << tilewright::importer::SupportedOpsPage();
  return 0;
}
