#include "tests/e2e/node.h"

namespace kiln::testing {
namespace {

TEST(ConfigFile, AnyLineEndsAndAllOfTomlAreRead) {
  Node node({.start = false});
  node.options().flags = {"--config", node.dir() / "kilnd.toml"};
  for (const char* text : {"# Settings.\rmax-cache-size = \"3M\"\r",
                           "library = [\n  'a=/', # One.\n  'b=/',\n]\nidle-exit = 99.5\n"
                           "\"max-cache-size\" = 3_145_728"}) {
    WriteFile(node.dir() / "kilnd.toml", text);
    node.Start();
    EXPECT_EQ(node.Stats().max_bytes(), 3 << 20);
    node.Kill();
  }
}

TEST(ConfigFile, OneThatCannotBeReadWholeIsRefusedWithTheCause) {
  const TempDir dir;
  const auto run = [&](const std::string& path) {
    return RunKilnd(dir / "s", dir / "state", {"--config", path});
  };
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {"workers = 1\nmax-cache-size = \"3M\n", "line 2"},
      {"workers = 1 max-cache-size = \"3M\"\n", "line 1"},
      {"workers = 1\nworkers = 2\n", "line 2"},
      {"idle-exit = 1\nidle_exit = 2\n", "'idle-exit' is given twice"},
      {"max-cache-size = [\"1G\", \"2G\"]\n", "takes one value"},
      {"config = \"other.toml\"\n", "'config' is not a key"},
      {"max-cache-size = true\n", "--max-cache-size"},
      {std::string("\xFF\xFEw\0o\0", 6), "UTF-8"},
  };
  for (const auto& [text, cause] : mistakes) {
    WriteFile(dir / "kilnd.toml", text);
    EXPECT_THAT(run(dir / "kilnd.toml"), ExitsWith(2, cause)) << text;
  }
  WriteFile(dir / "kilnd.toml", "state-dir = \"~/state\"\n");
  EXPECT_THAT(RunToEnd({KilndPath(), "--socket", dir / "s", "--idle-exit", "1", "--config",
                        dir / "kilnd.toml"}),
              ExitsWith(2, "'~' is not expanded"));
  EXPECT_THAT(run("/dev/zero"), ExitsWith(2, "longer than 1048576 bytes"));
}

}  // namespace
}  // namespace kiln::testing
