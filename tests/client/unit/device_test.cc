#include "client/lib/device.h"

#include <gtest/gtest.h>

namespace kiln::client {
namespace {

template <CUstreamCaptureStatus kStatus>
Driver DriverWhoseStreamsAre() {
  Driver driver;
  driver.cuStreamIsCapturing = [](CUstream /*stream*/, CUstreamCaptureStatus* status) {
    *status = kStatus;
    return CUDA_SUCCESS;
  };
  return driver;
}

TEST(Device, PdlStaysOutOfTheGraphsOfADriverThatCannotCaptureIt) {
  const Driver capturing = DriverWhoseStreamsAre<CU_STREAM_CAPTURE_STATUS_ACTIVE>();
  const Driver running = DriverWhoseStreamsAre<CU_STREAM_CAPTURE_STATUS_NONE>();
  const Device older = {.major = 9, .driver_version = 12020};
  const Device newer = {.major = 9, .driver_version = 12030};
  EXPECT_FALSE(older.AllowsPdl(capturing, nullptr));
  EXPECT_TRUE(older.AllowsPdl(running, nullptr));
  EXPECT_TRUE(newer.AllowsPdl(capturing, nullptr));
}

}  // namespace
}  // namespace kiln::client
