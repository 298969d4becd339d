#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>

#include "client/tools/support/files.h"
#include "client/tools/support/text.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_dir.h"

namespace kiln::tools {
namespace {

namespace fs = std::filesystem;

TEST(OutputFile, ReplacesWhatALinkLeadsToOnlyOnCommitAndKeepsItsMode) {
  const testing::TempDir dir;
  testing::WriteFile(dir / "releases/v1", "old");
  fs::permissions(dir / "releases/v1", fs::perms(0640));
  fs::create_symlink("releases/v1", dir / "current");
  {
    OutputFile abandoned(dir / "current");
    testing::Must(abandoned.Append("half"));
  }
  EXPECT_EQ(testing::ReadFile(dir / "releases/v1"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(dir / "releases"), {}), 1);

  testing::Must(WriteOutput(dir / "current", "new"));
  EXPECT_TRUE(fs::is_symlink(dir / "current"));
  EXPECT_EQ(testing::ReadFile(dir / "releases/v1"), "new");
  EXPECT_EQ(fs::status(dir / "releases/v1").permissions(), fs::perms(0640));
}

TEST(OutputFile, TakesADanglingLinkALongNameAndAPipeButNoLoop) {
  const testing::TempDir dir;
  const std::string longest_name(255, 'n');
  fs::create_symlink(longest_name, dir / "link");
  testing::Must(WriteOutput(dir / "link", "new"));
  EXPECT_EQ(testing::ReadFile(dir / longest_name), "new");

  mkfifo((dir / "pipe").c_str(), 0600);
  const UniqueFd reader(open((dir / "pipe").c_str(), O_RDONLY | O_NONBLOCK));
  testing::Must(WriteOutput(dir / "pipe", "x"));
  char byte = 0;
  EXPECT_EQ(read(reader.get(), &byte, 1), 1);

  fs::create_symlink("loop", dir / "loop");
  EXPECT_FALSE(WriteOutput(dir / "loop", "new").ok());
  EXPECT_TRUE(fs::is_symlink(dir / "loop"));
}

TEST(Printable, ShowsWhatCouldDriveATerminalAsEscapes) {
  EXPECT_EQ(Printable("a\x1b[2J\xc2\x9b\xe2\x80\xae\xff \xc3\xa9"),
            "a\\x1b[2J\\xc2\\x9b\\xe2\\x80\\xae\\xff \xc3\xa9");
}

}  // namespace
}  // namespace kiln::tools
