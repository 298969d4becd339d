#include <functional>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/shims/shadow.h"
#include "client/tools/cli/commands.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/cli/model_flags.h"
#include "client/tools/cli/nvcc_records.h"
#include "client/tools/cli/parts.h"
#include "client/tools/cli/requests.h"
#include "client/tools/support/json.h"
#include "client/tools/support/key.h"
#include "client/tools/support/parallel.h"
#include "client/tools/support/progress.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

using Artifacts = google::protobuf::RepeatedPtrField<v1::Artifact>;

// A job compiles a plan, unless one of the other members is set.
struct PrewarmJob {
  Request request;
  int64_t history_id = 0;
  std::function<absl::StatusOr<v1::Artifact>()> replay_nvcc;
};

struct PrewarmOutcome {
  // For each source key, this says whether this run waited for its compile.
  std::map<std::string, bool> kernels;
  std::vector<std::string> errors;
  bool daemon_lost = false;
};

absl::StatusOr<std::vector<PrewarmJob>> HistoryJobs(Daemon& daemon) {
  KILN_ASSIGN_OR_RETURN(const auto history, daemon.Call<v1::HistoryResponse>(v1::HistoryRequest()));
  std::vector<PrewarmJob> jobs;
  for (const auto& entry : history.entries()) {
    const Range m = {entry.range().first(), entry.range().last()};
    jobs.push_back({{Printable(entry.label()), entry.key(), m, /*kernels=*/1}, entry.id()});
  }
  return jobs;
}

// These run here and not in the daemon, with this image's toolkit and packages.
absl::Status AddNvccJobs(Daemon& daemon, std::vector<PrewarmJob>& jobs) {
  const absl::StatusOr<std::vector<RecordedCommand>> commands = FetchRecords(daemon);
  // A user who can have no scope, or a daemon that knows none, has nothing recorded.
  if (absl::IsNotFound(commands.status()) || absl::IsUnimplemented(commands.status())) {
    return absl::OkStatus();
  }
  if (!commands.ok() || commands->empty()) return commands.status();
  const absl::StatusOr<std::string> toolkit = nvcc::FindToolkit();
  if (!toolkit.ok()) {
    Note(absl::StrCat("left out ", Count(std::ssize(*commands), "nvcc command"), ": ",
                      toolkit.status().message()));
    return absl::OkStatus();
  }
  const nvcc::Installation here = {*toolkit, PythonFolders()};
  for (const RecordedCommand& command : *commands) {
    const v1::NvccRecord& record = command.record;
    jobs.push_back(
        {.request = {.origin = "nvcc " + Printable(record.source_name()), .kernels = 1},
         .replay_nvcc = [&daemon, record, here] { return ReplayRecord(daemon, record, here); }});
  }
  return absl::OkStatus();
}

absl::StatusOr<Artifacts> CompileJob(Daemon& daemon, const PrewarmJob& job) {
  if (job.replay_nvcc) {
    Artifacts artifacts;
    KILN_ASSIGN_OR_RETURN(*artifacts.Add(), job.replay_nvcc());
    return artifacts;
  }
  if (job.history_id != 0) {
    v1::ReplayRequest replay;
    replay.set_id(job.history_id);
    const auto replayed = daemon.Call<v1::ReplayResponse>(replay);
    if (replayed.ok()) return replayed->artifacts();
    // The error may quote another user's text.
    return absl::Status(replayed.status().code(), Printable(replayed.status().message()));
  }
  v1::GetPlanRequest call = PlanRequestFor(job.request);
  call.set_compile(true);
  call.mutable_options()->set_prewarm(true);
  call.mutable_options()->set_omit_cubins(true);
  KILN_ASSIGN_OR_RETURN(const auto plan, daemon.Call<v1::GetPlanResponse>(call));
  return plan.artifacts();
}

PrewarmOutcome CompileJobs(Daemon& daemon, const std::vector<PrewarmJob>& jobs) {
  int64_t kernels = 0;
  for (const PrewarmJob& job : jobs) kernels += job.request.kernels;
  Progress progress("compiling", kernels);
  std::vector<Artifacts> results(jobs.size());
  const std::vector<absl::Status> statuses = CallForEach(jobs.size(), [&](size_t i) {
    absl::StatusOr<Artifacts> artifacts = CompileJob(daemon, jobs[i]);
    if (artifacts.ok()) results[i] = *artifacts;
    progress.Advance(jobs[i].request.kernels);
    return artifacts.status();
  });

  PrewarmOutcome outcome;
  for (size_t i = 0; i < jobs.size(); ++i) {
    if (!statuses[i].ok()) {
      outcome.errors.push_back(absl::StrCat(jobs[i].request.origin, ": ", statuses[i].message()));
      outcome.daemon_lost |= absl::IsUnavailable(statuses[i]);
    }
    for (const v1::Artifact& artifact : results[i]) {
      outcome.kernels[artifact.metadata().source_key()] |= !artifact.cache_hit();
    }
  }
  return outcome;
}

// Each gets a call of its own, since a call pins nothing if the store lacks one of its keys.
absl::Status PinStoredKernels(Daemon& daemon, const PrewarmOutcome& outcome) {
  for (const auto& [source_key, compiled] : outcome.kernels) {
    v1::PinRequest request;
    request.add_source_keys(source_key);
    absl::Status status = daemon.Call<v1::PinResponse>(request).status();
    if (!status.ok() && !absl::IsNotFound(status)) return status;
  }
  return absl::OkStatus();
}

// Returns RESOURCE_EXHAUSTED if the store has not kept every kernel.
absl::Status CheckKept(Daemon& daemon, const PrewarmOutcome& outcome) {
  KILN_ASSIGN_OR_RETURN(const auto stats, daemon.Call<v1::StatsResponse>(v1::StatsRequest()));
  if (stats.evictions() == 0 && stats.store_errors() == 0) return absl::OkStatus();
  std::set<std::string> missing;
  for (const auto& [source_key, compiled] : outcome.kernels) {
    // A hit may have come from a mounted bundle, which needs no room in the store.
    if (compiled || stats.bundle_hits() == 0) missing.insert(source_key);
  }
  v1::ListRequest request;
  do {
    KILN_ASSIGN_OR_RETURN(const auto page, daemon.Call<v1::ListResponse>(request));
    for (const auto& entry : page.entries()) missing.erase(entry.metadata().source_key());
    request.set_page(page.next_page());
  } while (request.page() != 0 && !missing.empty());
  if (missing.empty()) return absl::OkStatus();
  const std::string cause =
      stats.evictions() == 0 ? "the store cannot be written; see `kiln doctor`"
                             : absl::StrCat("it is too small at ", FormatBytes(stats.max_bytes()),
                                            "; raise --max-cache-size of kilnd");
  return absl::ResourceExhaustedError(
      absl::StrCat("the cache kept only ", outcome.kernels.size() - missing.size(), " of ",
                   Count(std::ssize(outcome.kernels), "kernel"), ": ", cause));
}

void PrintJobs(const std::vector<PrewarmJob>& jobs, const std::vector<std::string>& notes,
               bool json) {
  const auto shown = [](int64_t number) { return number == 0 ? "-" : absl::StrCat(number); };
  std::vector<Json> problems;
  std::vector<Row> rows;
  for (const auto& [request, history_id, replay_nvcc] : jobs) {
    const v1::RequestKey& key = request.key;
    problems.emplace_back(key).update(Json::object({{"n", key.shape().n()},
                                                    {"k", key.shape().k()},
                                                    {"first_m", request.m.first},
                                                    {"last_m", request.m.last},
                                                    {"origin", request.origin}}));
    const bool built_in = !key.op().empty();
    const char* other = replay_nvcc ? "another JIT's command" : "a user's kernel";
    rows.push_back({built_in ? DescribeOperation(key) : other,
                    built_in ? FormatRange(request.m) : "-", shown(key.shape().n()),
                    shown(key.shape().k()), shown(key.sm_count()), request.origin});
  }
  if (json) {
    PrintJson(Json::object({{"problems", problems}, {"notes", notes}}));
  } else {
    PrintTable({"operation", "m", "n", "k", "SMs", "from"}, rows);
  }
}

void PrintOutcome(size_t jobs, const PrewarmOutcome& outcome, absl::Duration elapsed,
                  const Context& context) {
  const auto kernels = static_cast<int64_t>(outcome.kernels.size());
  int64_t compiled = 0;
  for (const auto& [source_key, was_compiled] : outcome.kernels) compiled += was_compiled ? 1 : 0;
  const double seconds = absl::ToDoubleSeconds(elapsed);
  context.Report(
      Json::object({{"shapes", jobs},
                    {"failed", outcome.errors.size()},
                    {"kernels", kernels},
                    {"compiled", compiled},
                    {"cached", kernels - compiled},
                    {"seconds", seconds}}),
      absl::StrCat(Count(static_cast<int64_t>(jobs), "shape"), ", ", Count(kernels, "kernel"), ": ",
                   compiled, " compiled, ", kernels - compiled, " already cached, in ",
                   FormatSeconds(seconds), "\n"));
}

class PrewarmCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("SHAPES", shapes_path_,
                   "A table whose columns are m, op and the parameters in `kiln families`");
    key_.AddShapeOption(app);
    app.add_flag("--history", history_, "Replay what this node has been asked for");
    app.add_flag("--without-nvcc", without_nvcc_, "Leave other JITs' commands out of --history");
    app.add_flag("--pin", pin_, "Exempt the kernels from eviction");
    app.add_flag("--dry-run", dry_run_, "List the problems and compile nothing");
    model_.AddOptions(app);
    key_.AddOptions(app, KeyFlags::SmCounts::kSeveral);
  }

  absl::Status Run(const Context& context) override {
    const absl::Time start = absl::Now();
    KILN_ASSIGN_OR_RETURN(const std::vector<PrewarmJob> jobs, GatherJobs(context.daemon));
    if (dry_run_) {
      PrintJobs(jobs, notes_, context.json);
      return absl::OkStatus();
    }
    // Pinning nothing shows whether the caller may, before any compile.
    if (pin_) KILN_RETURN_IF_ERROR(context.daemon.Call<v1::PinResponse>(v1::PinRequest()).status());
    const PrewarmOutcome outcome = CompileJobs(context.daemon, jobs);
    PrintOutcome(jobs.size(), outcome, absl::Now() - start, context);
    absl::Status status = JoinErrors(absl::StatusCode::kAborted, outcome.errors);
    if (outcome.kernels.empty() || outcome.daemon_lost) return status;
    if (pin_) status.Update(PinStoredKernels(context.daemon, outcome));
    // Only a pin promises that a kernel stays: a node's history may well outgrow its cache.
    absl::Status kept = CheckKept(context.daemon, outcome);
    if (pin_ && status.ok()) return kept;
    if (!kept.ok()) Note(std::string{kept.message()});
    return status;
  }

 private:
  absl::StatusOr<std::vector<Request>> GatherRequests(Daemon& daemon) {
    const bool has_shapes = !shapes_path_.empty() || key_.has_shape();
    if (!has_shapes && !model_.has_model() && !history_) {
      return absl::InvalidArgumentError("give a shapes file, --shape, --model or --history");
    }
    KILN_ASSIGN_OR_RETURN(const v1::RequestKey key, key_.Key());
    KILN_ASSIGN_OR_RETURN(RequestList model, model_.Requests(key));
    std::vector<Request> requests = std::move(model.requests);
    notes_ = std::move(model.notes);
    for (const std::string& note : notes_) Note(Printable(note));
    if (has_shapes) {
      KILN_ASSIGN_OR_RETURN(const std::vector<Request> shapes, key_.Requests(daemon, shapes_path_));
      requests.insert(requests.end(), shapes.begin(), shapes.end());
    }
    requests = ForEachSmCount(requests, key_.sm_counts());
    // A model's keys have the daemon's spellings already, so listing them needs no daemon.
    if (dry_run_ && !has_shapes) return requests;
    return Resolve(daemon, std::move(requests));
  }

  absl::StatusOr<std::vector<PrewarmJob>> GatherJobs(Daemon& daemon) {
    KILN_ASSIGN_OR_RETURN(std::vector<Request> requests, GatherRequests(daemon));
    std::vector<PrewarmJob> jobs;
    if (history_) {
      KILN_ASSIGN_OR_RETURN(jobs, HistoryJobs(daemon));
      if (!without_nvcc_) KILN_RETURN_IF_ERROR(AddNvccJobs(daemon, jobs));
    }
    for (Request& request : requests) jobs.push_back({std::move(request)});
    return jobs;
  }

  KeyFlags key_;
  ModelFlags model_;
  std::vector<std::string> notes_;
  std::string shapes_path_;
  bool history_ = false;
  bool without_nvcc_ = false;
  bool pin_ = false;
  bool dry_run_ = false;
};

}  // namespace

std::unique_ptr<Command> MakePrewarmCommand() { return std::make_unique<PrewarmCommand>(); }

}  // namespace kiln::tools::cli
