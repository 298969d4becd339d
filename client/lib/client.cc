#include "client/lib/client.h"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace kiln::client {
namespace {

constexpr const char* kDefaultSocket = "/run/kiln/kiln.sock";
constexpr std::chrono::milliseconds kDefaultTimeout{60'000};
// The last M of every plan.
constexpr int64_t kLargestM = int64_t{1} << 30;

// Differs between a process and its forked child, at far less cost than getpid().
std::atomic<uint64_t> fork_depth = 0;
[[gnu::constructor]] void CountForks() {
  pthread_atfork(nullptr, nullptr, [] { ++fork_depth; });
}

std::string Setting(const char* given, const char* variable, const char* otherwise) {
  for (const char* choice : {given, static_cast<const char*>(std::getenv(variable))}) {
    if (choice != nullptr && *choice != '\0') return choice;
  }
  return otherwise;
}

std::chrono::milliseconds TimeoutOf(const kiln_client_options& options) {
  return options.timeout_ms != 0 ? std::chrono::milliseconds(options.timeout_ms) : kDefaultTimeout;
}

Channel::Starter StarterOf(const kiln_client_options& options) {
  if (options.start_daemon == nullptr) return nullptr;
  return std::bind_front(options.start_daemon, options.start_daemon_context);
}

PlanKey MakePlanKey(const kiln_problem& problem, const kiln_launch_options& options,
                    const Device& device) {
  const int32_t sm_count = options.sm_count != 0 ? options.sm_count : device.sm_count;
  const uint32_t implied = problem.zero_padding != 0 ? KILN_LAUNCH_ZERO_PADDING : 0;
  return {problem, std::min(sm_count, device.sm_count),
          (options.flags | implied) & PlanKey::kSelectingFlags};
}

const void* FirstAddress(Operands operands) {
  for (const kiln_tensor* operand : operands) {
    if (operand != nullptr && operand->data != nullptr) return operand->data;
  }
  return nullptr;
}

}  // namespace

// Holds the parts that both fetches send, which point into the arguments.
struct Client::Fetch : KeyMessage {
  Fetch(const Client& client, const Device& device, const PlanKey& plan, int64_t m)
      : KeyMessage(plan, m) {
    key.arch = Field(device.arch.c_str());
    key.gpu_model = Field(device.model.c_str());
    key.compiler = Field(client.compiler_.c_str());
    key.force_tile = Field(client.force_tile_.c_str());
    options.driver_version = device.driver_version;
  }

  Kiln__V1__FetchOptions options = KILN__V1__FETCH_OPTIONS__INIT;
};

Client::Client(const kiln_client_options& options)
    : compiler_(Field(options.compiler)),
      force_tile_(Setting(options.force_tile, "KILN_FORCE_TILE", "")),
      fail_on_miss_(options.miss_policy == KILN_MISS_FAIL),
      channel_(Setting(options.socket, "KILN_SOCKET", kDefaultSocket), TimeoutOf(options),
               StarterOf(options)) {}

Client::~Client() {
  contexts_.ForEach([](Context& context) {
    if (context.process() == fork_depth) context.modules().Unload(context.id());
  });
}

Status Client::Prepare(const kiln_problem& problem, int64_t max_m,
                       const kiln_launch_options& options, Wait wait) {
  if (max_m < 0) return Error(KILN_INVALID_ARGUMENT, "max_m must not be negative, but is ", max_m);
  Context* context = nullptr;
  KILN_TRY(CurrentContext(options.stream, {}, context));
  const PlanKey key = MakePlanKey(problem, options, context->device());
  const int64_t last_m = max_m != 0 ? std::min(max_m, kLargestM) : kLargestM;
  const LoadedPlan* plan = context->FindPlan(key);
  return plan != nullptr && plan->Covers(last_m) ? Status()
                                                 : FetchPlan(*context, key, last_m, wait);
}

Status Client::Launch(const kiln_problem& problem, int64_t m, const Arguments& arguments,
                      const kiln_launch_options& options) {
  Context* context = nullptr;
  KILN_TRY(CurrentContext(options.stream, arguments.operands, context));
  const PlanKey key = MakePlanKey(problem, options, context->device());
  const Recipe* recipe = context->FindRecipe(key, m);
  if (recipe == nullptr) [[unlikely]] {
    KILN_TRY(FetchKernel(*context, key, m, options.flags));
    recipe = context->FindRecipe(key, m);
    if (recipe == nullptr) return Error(KILN_INTERNAL, "kilnd's kernel does not serve m=", m);
  }
  uint32_t flags = options.flags;
  if ((flags & KILN_LAUNCH_PDL) != 0 &&
      !context->device().AllowsPdl(context->driver(), options.stream)) {
    flags &= ~uint32_t{KILN_LAUNCH_PDL};
  }
  return recipe->Launch(context->driver(), arguments, options.stream, flags);
}

Status Client::ReportCalls(std::span<const kiln_call_count> counts) {
  using Count = Kiln__V1__ReportCallsRequest__Count;
  std::vector<Count> messages(counts.size(), KILN__V1__REPORT_CALLS_REQUEST__COUNT__INIT);
  std::vector<Count*> pointers;
  for (size_t i = 0; i < counts.size(); ++i) {
    messages[i].function = Field(counts[i].function);
    messages[i].reason = Field(counts[i].reason);
    messages[i].calls = counts[i].calls;
    pointers.push_back(&messages[i]);
  }
  Kiln__V1__ReportCallsRequest request = KILN__V1__REPORT_CALLS_REQUEST__INIT;
  request.n_counts = pointers.size();
  request.counts = pointers.data();
  Unpacked<Kiln__V1__ReportCallsResponse> response;
  return channel_.Call("/kiln.v1.Kernels/ReportCalls", request.base,
                       kiln__v1__report_calls_response__descriptor, response);
}

kiln_client_stats Client::Stats() const {
  kiln_client_stats stats = {.struct_size = sizeof(stats),
                             .rpcs = channel_.calls(),
                             .launch_misses = launch_misses_.load(std::memory_order_relaxed)};
  contexts_.ForEach([&](Context& context) { stats.module_loads += context.modules().loads(); });
  return stats;
}

Status Client::CurrentContext(void* stream, Operands operands, Context*& context) {
  const Driver* driver = nullptr;
  KILN_TRY(Driver::Open(&driver));
  ContextId id = 0;
  KILN_TRY(CurrentContextId(*driver, stream, FirstAddress(operands), id));
  // A child never touches its parent's contexts, so it cannot meet a lock held during the fork.
  const uint64_t process = fork_depth.load(std::memory_order_relaxed);
  const auto matches = [&](const Context& known) {
    return known.id() == id && known.process() == process;
  };
  context = contexts_.Find(matches);
  if (context == nullptr) [[unlikely]] {
    Device device;
    KILN_TRY(device.Query(*driver));
    context = &contexts_.FindOrAdd(matches, *driver, id, process, std::move(device));
  }
  return {};
}

Status Client::AdmitMiss(uint32_t flags, std::string_view what) {
  if ((flags & KILN_LAUNCH_NO_FETCH) == 0) {
    // A caller who only loads is preparing, and no launch waits.
    if ((flags & KILN_LAUNCH_LOAD_ONLY) != 0) return {};
    launch_misses_.fetch_add(1, std::memory_order_relaxed);
    if (!fail_on_miss_) return {};
  }
  return Error(KILN_NOT_PREPARED, "this context has no kernel loaded for ", what,
               ": prepare it first");
}

Status Client::FetchKernel(Context& context, const PlanKey& key, int64_t m, uint32_t flags) {
  if (m < 0) return Error(KILN_INVALID_ARGUMENT, "m must not be negative, but is ", m);
  KILN_TRY(AdmitMiss(flags, Concat("m=", m, " of ", key.Describe())));
  if ((flags & KILN_LAUNCH_FETCH_PLAN) != 0) {
    return FetchPlan(context, key, kLargestM, Wait::kUntilLoaded);
  }
  Fetch parts(*this, context.device(), key, m);
  parts.options.on_launch_path = (flags & KILN_LAUNCH_LOAD_ONLY) == 0 ? 1 : 0;
  Kiln__V1__GetKernelRequest request = KILN__V1__GET_KERNEL_REQUEST__INIT;
  request.key = &parts.key;
  request.options = &parts.options;
  Unpacked<Kiln__V1__GetKernelResponse> response;
  KILN_TRY(channel_.Call("/kiln.v1.Kernels/GetKernel", request.base,
                         kiln__v1__get_kernel_response__descriptor, response));
  return context.Add(key, *response);
}

Status Client::FetchPlan(Context& context, const PlanKey& key, int64_t last_m, Wait wait) {
  Fetch parts(*this, context.device(), key, 0);
  Kiln__V1__MRange range = KILN__V1__MRANGE__INIT;
  range.last = last_m;
  Kiln__V1__GetPlanRequest request = KILN__V1__GET_PLAN_REQUEST__INIT;
  request.key = &parts.key;
  request.options = &parts.options;
  request.range = &range;
  request.compile = wait == Wait::kUntilLoaded ? 1 : 0;
  request.announce = wait == Wait::kUntilQueued ? 1 : 0;
  Unpacked<Kiln__V1__GetPlanResponse> response;
  KILN_TRY(channel_.Call("/kiln.v1.Kernels/GetPlan", request.base,
                         kiln__v1__get_plan_response__descriptor, response));
  return wait == Wait::kUntilLoaded ? context.Add(key, *response) : Status();
}

}  // namespace kiln::client
