#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <string>

#include "client/lib/channel.h"
#include "client/lib/context.h"
#include "client/lib/grow_only_list.h"

namespace kiln::client {

// What stands behind a kiln_client. Its methods take structs already brought to this version.
class Client {
 public:
  explicit Client(const kiln_client_options& options);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client();

  enum class Wait { kUntilQueued, kUntilLoaded };

  Status Prepare(const kiln_problem& problem, int64_t max_m, const kiln_launch_options& options,
                 Wait wait);
  Status Launch(const kiln_problem& problem, int64_t m, const Arguments& arguments,
                const kiln_launch_options& options);
  Status ReportCalls(std::span<const kiln_call_count> counts);
  kiln_client_stats Stats() const;

  // Binds the thread to a context first if it has none, going by the stream and the operands.
  Status CurrentContext(void* stream, Operands operands, Context*& context);
  // Counts a launch that found `what` not loaded, and fails unless the miss policy lets it wait.
  Status AdmitMiss(uint32_t flags, std::string_view what);
  Channel& channel() { return channel_; }
  const std::string& compiler() const { return compiler_; }

 private:
  struct Fetch;

  Status FetchKernel(Context& context, const PlanKey& key, int64_t m, uint32_t flags);
  Status FetchPlan(Context& context, const PlanKey& key, int64_t last_m, Wait wait);

  const std::string compiler_;
  const std::string force_tile_;
  const bool fail_on_miss_;
  Channel channel_;
  GrowOnlyList<Context> contexts_;
  std::atomic<uint64_t> launch_misses_ = 0;
};

}  // namespace kiln::client

struct kiln_client : kiln::client::Client {
  using Client::Client;
};
