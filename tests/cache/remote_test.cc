#include "cache/remote.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>
#include <thread>

#include "base/unique_fd.h"
#include "tests/cache/common.h"
#include "tests/support/test_redis.h"

namespace kiln::cache {
namespace {

using namespace std::chrono_literals;

class RemoteTest : public ::testing::Test {
 protected:
  Remote::Options Options(const std::string& secret = "the fleet's secret") const {
    return {.address = {.unix_socket = server_.socket(), .password = "word", .database = 3},
            .secret = secret,
            .timeout = 60s,
            .lease = 1h,
            .pause = 1h};
  }

  // Checks the cubin, and returns whether this node had to build it.
  static bool Builds(Remote& node, const std::string& key) {
    bool built = false;
    const v1::Artifact artifact = Must(node.GetOrBuild({key, "build"}, [&] {
      built = true;
      return SampleArtifact(key);
    }));
    EXPECT_TRUE(artifact.cubin() == SampleArtifact(key).cubin());
    return built;
  }

  void Command(std::initializer_list<absl::string_view> words) const {
    Must(Must(Redis::Connect(Options().address, 60s)).Call(words));
  }

  testing::TestRedis server_{{"--requirepass", "word"}};
};

TEST_F(RemoteTest, AnotherKeysEntryOrAnotherSecretsIsRejectedAndReplaced) {
  Remote node(Options());
  Remote outsider(Options("a guess at the secret"));
  EXPECT_TRUE(Builds(node, "a"));
  EXPECT_FALSE(Builds(node, "a"));
  Command({"RENAME", "kiln:1:entry:a:build", "kiln:1:entry:b:build"});
  Command({"SET", "kiln:1:entry:c:build", "short"});
  EXPECT_TRUE(Builds(outsider, "d"));
  for (const char* key : {"b", "c", "d"}) {
    EXPECT_TRUE(Builds(node, key));
    EXPECT_FALSE(Builds(node, key));
  }
  EXPECT_EQ(node.rejections(), 3);
  EXPECT_EQ(node.hits(), 4);
  EXPECT_EQ(node.errors(), 0);
}

TEST_F(RemoteTest, AFailedBuildFreesItsLease) {
  Remote node(Options());
  EXPECT_THAT(node.GetOrBuild({"key", "build"}, [] { return absl::AbortedError("crash"); }),
              FailsWith(StatusCode::kAborted, "crash"));
  EXPECT_TRUE(Builds(node, "key"));
}

TEST_F(RemoteTest, ALeaseThatNeverEndsIsWaitedOutOnce) {
  Remote::Options options = Options();
  options.lease = 100ms;
  Remote node(options);
  Command({"SET", "kiln:1:lease:key:build", "a dead node"});
  EXPECT_TRUE(Builds(node, "key"));
  EXPECT_FALSE(Builds(node, "key"));
}

TEST_F(RemoteTest, AFrozenServerIsLeftAloneUntilThePauseEnds) {
  Remote::Options options = Options();
  options.timeout = 200ms;
  Remote paused(options);
  options.pause = 0s;
  Remote eager(options);
  server_.process().Signal(SIGSTOP);
  for (const char* key : {"a", "b", "c"}) EXPECT_TRUE(Builds(paused, key));
  EXPECT_EQ(paused.errors(), 1);
  EXPECT_TRUE(Builds(eager, "a"));
  EXPECT_THAT(eager.Problem(), HasSubstr("fleet cache"));
  server_.process().Signal(SIGCONT);
  EXPECT_TRUE(testing::Eventually([&] { return !Builds(eager, "a"); }));
  EXPECT_EQ(eager.Problem(), "");
}

TEST_F(RemoteTest, AFullOrReadOnlyServerStillServesWhatItHas) {
  Remote node(Options());
  EXPECT_TRUE(Builds(node, "old"));
  const auto expect_reads_only = [&] {
    EXPECT_TRUE(Builds(node, "new"));
    EXPECT_FALSE(Builds(node, "old"));
    node.Ping();
    EXPECT_THAT(node.Problem(), HasSubstr("full or read-only"));
  };
  Command({"CONFIG", "SET", "maxmemory", "1"});
  expect_reads_only();
  Command({"CONFIG", "SET", "maxmemory", "0"});
  Command({"CONFIG", "SET", "min-replicas-to-write", "1"});
  expect_reads_only();
  Command({"CONFIG", "SET", "min-replicas-to-write", "0"});
  EXPECT_TRUE(Builds(node, "new"));
  EXPECT_EQ(node.Problem(), "");
}

TEST_F(RemoteTest, AWrongPasswordIsNamed) {
  Remote::Options options = Options();
  options.address.password = "a guess";
  Remote node(options);
  EXPECT_TRUE(Builds(node, "key"));
  EXPECT_THAT(node.Problem(), HasSubstr("wrong user or password"));
}

TEST(Redis, OneDeadlineEndsAnExchangeThatTricklesEitherWay) {
  const TempDir dir;
  sockaddr_un address = {.sun_family = AF_UNIX};
  (dir / "slow").copy(address.sun_path, sizeof address.sun_path - 1);
  const UniqueFd listener(socket(AF_UNIX, SOCK_STREAM, 0));
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  listen(listener.get(), 1);
  for (const size_t request_bytes : {size_t{1}, size_t{32} << 20}) {
    // It is never silent for long, and would take days to finish its reply.
    const std::jthread server([&] {
      const UniqueFd client(accept(listener.get(), nullptr, nullptr));
      std::string heard(64 << 10, '\0');
      for (absl::string_view said = "$99999999\r\n";
           send(client.get(), said.data(), said.size(), MSG_NOSIGNAL) > 0; said = "x") {
        recv(client.get(), heard.data(), heard.size(), MSG_DONTWAIT);
        std::this_thread::sleep_for(5ms);
      }
    });
    Redis redis = Must(Redis::Connect({dir / "slow"}, 100ms));
    EXPECT_THAT(redis.Call({"ECHO", std::string(request_bytes, 'x')}),
                FailsWith(StatusCode::kUnavailable, "timed out"));
  }
}

TEST(RedisAddress, ReadsEveryPartAndNeverRepeatsAPassword) {
  const RedisAddress full = Must(RedisAddress::Parse("redis://me:p@s:s@[::1]:7000/2"));
  EXPECT_EQ(std::tie(full.user, full.password, full.host, full.port, full.database),
            std::tuple("me", "p@s:s", "::1", 7000, 2));
  const RedisAddress encoded = Must(RedisAddress::Parse("redis://a%3Ab:%2f%40%25+5%z%4@cache"));
  EXPECT_EQ(std::tie(encoded.user, encoded.password), std::tuple("a:b", "/@%+5%z%4"));
  EXPECT_EQ(Must(RedisAddress::Parse("valkey://cache/")).port, 6379);
  EXPECT_EQ(Must(RedisAddress::Parse("unix:///run/r.sock")).unix_socket, "/run/r.sock");
  for (const char* url : {"rediss://:hush@a", "redis://:hush@", "redis://:hush@a:0",
                          "redis://:hush@a/x", "redis://hush@a", "unix://"}) {
    const absl::Status status = RedisAddress::Parse(url).status();
    EXPECT_THAT(status, FailsWith(StatusCode::kInvalidArgument, "URL")) << url;
    EXPECT_THAT(status.ToString(), ::testing::Not(HasSubstr("hush")));
  }
}

}  // namespace
}  // namespace kiln::cache
