#include "base/log.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <array>

#include "base/unique_fd.h"
#include "tests/support/process.h"

namespace kiln::daemon {
namespace {

TEST(Log, AReaderThatStallsCostsLinesAndIsToldHowMany) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  const UniqueFd real_stderr(dup(STDERR_FILENO));
  fcntl(reader.get(), F_SETFL, O_NONBLOCK);
  dup2(writer.get(), STDERR_FILENO);

  constexpr int kLines = 4000;
  const std::string filler(1000, 'x');
  for (int i = 0; i < kLines; ++i) log::Info("flood", {{"filler", filler}});
  std::string heard;
  const auto hears = [&](const char* text) {
    std::array<char, 1 << 16> piece{};
    for (ssize_t count = 0; (count = read(reader.get(), piece.data(), piece.size())) > 0;) {
      heard.append(piece.data(), count);
    }
    return heard.find(text) != std::string::npos;
  };
  EXPECT_TRUE(testing::Eventually([&] {
    log::Info("later", {});
    return hears("event=log_lines_dropped count=");
  }));
  log::Info("last", {});
  EXPECT_TRUE(testing::Eventually([&] { return hears("event=last\n"); }));
  dup2(real_stderr.get(), STDERR_FILENO);
  EXPECT_LT(heard.size(), kLines * filler.size());
}

}  // namespace
}  // namespace kiln::daemon
