#include <gmock/gmock.h>

#include "daemon/compiler/start.h"

int main(int argc, char** argv) {
  kiln::compiler::RunWorkerIfAsked(argc, argv);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
