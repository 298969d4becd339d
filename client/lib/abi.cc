#include "client/lib/abi.h"

#include <new>

#include "client/lib/client.h"

namespace kiln::client {
namespace {

thread_local std::string last_error;

Status CreateClient(const kiln_client_options* given, kiln_client** client) {
  KILN_TRY(CheckNotNull("client", client));
  *client = nullptr;
  kiln_client_options options;
  KILN_TRY(ReadStruct("options", given, options));
  if (options.timeout_ms < 0) {
    return Error(KILN_INVALID_ARGUMENT, "timeout_ms must not be negative, but is ",
                 options.timeout_ms);
  }
  if (options.miss_policy != KILN_MISS_WAIT && options.miss_policy != KILN_MISS_FAIL) {
    return Error(KILN_INVALID_ARGUMENT, "miss_policy must be a kiln_miss_policy, but is ",
                 options.miss_policy);
  }
  *client = new kiln_client(options);
  return {};
}

Status RequestPlan(kiln_client* client, const kiln_problem* given_problem, int64_t max_m,
                   const kiln_launch_options* given_options, Client::Wait wait) {
  kiln_problem problem;
  kiln_launch_options options;
  KILN_TRY(CheckNotNull("client", client));
  KILN_TRY(ReadRequiredStruct("problem", given_problem, problem));
  KILN_TRY(ReadLaunchOptions(given_options, options));
  return client->Prepare(problem, max_m, options, wait);
}

}  // namespace

kiln_status RecordError(kiln_status code, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // Fits in the string itself.
  }
  return code;
}

Status ReadLaunchOptions(const kiln_launch_options* given, kiln_launch_options& options) {
  constexpr uint32_t kKnownFlags = KILN_LAUNCH_PDL | KILN_LAUNCH_CONSTANT_WEIGHTS |
                                   KILN_LAUNCH_BATCH_INVARIANT | KILN_LAUNCH_LOAD_ONLY |
                                   KILN_LAUNCH_ZERO_PADDING | KILN_LAUNCH_NO_FETCH |
                                   KILN_LAUNCH_FETCH_PLAN;
  KILN_TRY(ReadStruct("options", given, options));
  if (const uint32_t unknown = options.flags & ~kKnownFlags; unknown != 0) {
    return Error(KILN_UNSUPPORTED, "libkiln " KILN_VERSION " lacks the launch flags ", unknown);
  }
  if (options.sm_count < 0) {
    return Error(KILN_INVALID_ARGUMENT, "sm_count must not be negative, but is ", options.sm_count);
  }
  return {};
}

// Functions with C linkage have their plain names, whatever namespace defines them.
extern "C" {

const char* kiln_last_error() { return last_error.c_str(); }

const char* kiln_version() { return KILN_VERSION; }

kiln_status kiln_client_create(const kiln_client_options* options, kiln_client** client) {
  return Boundary([&] { return CreateClient(options, client); });
}

void kiln_client_destroy(kiln_client* client) { delete client; }

kiln_status kiln_client_get_stats(const kiln_client* client, kiln_client_stats* stats) {
  return Boundary([&] {
    KILN_TRY(CheckNotNull("client", client));
    return WriteStruct("stats", client->Stats(), stats);
  });
}

kiln_status kiln_prepare(kiln_client* client, const kiln_problem* problem, int64_t max_m,
                         const kiln_launch_options* options) {
  return Boundary(
      [&] { return RequestPlan(client, problem, max_m, options, Client::Wait::kUntilLoaded); });
}

kiln_status kiln_announce(kiln_client* client, const kiln_problem* problem, int64_t max_m,
                          const kiln_launch_options* options) {
  return Boundary(
      [&] { return RequestPlan(client, problem, max_m, options, Client::Wait::kUntilQueued); });
}

kiln_status kiln_report_calls(kiln_client* client, const kiln_call_count* counts, size_t size) {
  return Boundary([&] {
    KILN_TRY(CheckNotNull("client", client));
    if (size > 0) KILN_TRY(CheckNotNull("counts", counts));
    return client->ReportCalls({counts, size});
  });
}

kiln_status kiln_launch(kiln_client* client, const kiln_problem* problem, int64_t m,
                        const kiln_tensor* const* operands, size_t operand_count,
                        const kiln_launch_options* options) {
  return Boundary([&] {
    kiln_problem read_problem;
    kiln_launch_options read_options;
    KILN_TRY(CheckNotNull("client", client));
    KILN_TRY(CheckNotNull("operands", operands));
    KILN_TRY(ReadRequiredStruct("problem", problem, read_problem));
    KILN_TRY(ReadLaunchOptions(options, read_options));
    return client->Launch(read_problem, m, {{operands, operand_count}}, read_options);
  });
}

}  // extern "C"
}  // namespace kiln::client
