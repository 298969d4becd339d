#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/tools/cli/commands.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/cli/requests.h"
#include "client/tools/harness/logits_workload.h"
#include "client/tools/harness/reference.h"
#include "client/tools/harness/timing.h"
#include "client/tools/support/json.h"
#include "client/tools/support/key.h"
#include "client/tools/support/parallel.h"
#include "client/tools/support/progress.h"
#include "client/tools/support/text.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::tools::cli {
namespace {

struct RunResult {
  v1::RequestKey key;
  std::string kernel;
  double error = 0;
  // Only a right result is timed.
  double microseconds = 0;
  double tflops = 0;
  double gigabytes_per_second = 0;
  absl::Status status;
};

// Each M costs GPU time, so a range is run at its ends and at the powers of two between.
std::vector<int64_t> SampleRange(const Range& range) {
  std::vector<int64_t> values = {range.first};
  for (int64_t power = 1; power < range.last; power *= 2) {
    if (power > range.first) values.push_back(power);
  }
  if (range.last > range.first) values.push_back(range.last);
  return values;
}

void PrintRunsAsJson(const std::vector<RunResult>& results) {
  std::vector<Json> runs;
  for (const RunResult& result : results) {
    const auto timed = [&](double value) { return result.status.ok() ? Json(value) : nullptr; };
    runs.push_back(Json::object({{"key", result.key},
                                 {"kernel", result.kernel},
                                 {"ok", result.status.ok()},
                                 {"failure", std::string{result.status.message()}},
                                 {"relative_error", timed(result.error)},
                                 {"microseconds", timed(result.microseconds)},
                                 {"tflops", timed(result.tflops)},
                                 {"gigabytes_per_second", timed(result.gigabytes_per_second)}}));
  }
  PrintJson(Json::object({{"runs", runs}}));
}

void PrintRuns(const std::vector<RunResult>& results) {
  std::vector<Row> rows;
  for (const RunResult& result : results) {
    const auto timed = [&](const std::string& text) { return result.status.ok() ? text : "-"; };
    rows.push_back({DescribeOperation(result.key), DescribeShape(result.key.shape()),
                    timed(absl::StrFormat("%.2f", result.microseconds)),
                    timed(absl::StrFormat("%.1f", result.tflops)),
                    timed(absl::StrFormat("%.0f", result.gigabytes_per_second)),
                    timed(absl::StrFormat("%.2e", result.error)),
                    result.status.ok() ? "ok" : "FAILED", result.kernel});
  }
  PrintTable({"operation", "shape", "us", "TFLOPS", "GB/s", "error", "check", "kernel"}, rows);
}

class RunCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("SHAPES", shapes_path_, "A shapes file, in place of --shape");
    key_.AddShapeOption(app);
    app.add_option("--splits", splits_, "Partial sums over K, for a family that gives them")
        ->check(CLI::Range(1, 1 << 20))
        ->capture_default_str();
    app.add_option("--keys", key_count_, "The keys that each row covers, for an indexer's logits")
        ->check(CLI::Range(1, 1 << 24))
        ->capture_default_str();
    app.add_flag("--no-pdl", no_pdl_, "Launch without programmatic dependent launch");
    key_.AddOptions(app);
  }

  absl::Status Run(const Context& context) override {
    KILN_ASSIGN_OR_RETURN(std::vector<Request> requests,
                          key_.Requests(context.daemon, shapes_path_));
    KILN_ASSIGN_OR_RETURN(const auto device, harness::Device::Open());
    KILN_ASSIGN_OR_RETURN(requests, Resolve(context.daemon, std::move(requests)));
    KILN_ASSIGN_OR_RETURN(const harness::OwnedClient client,
                          harness::CreateClient(context.daemon.socket(), requests.front().key));

    std::vector<RunResult> results;
    for (const Request& request : requests) {
      if (!harness::LogitsWorkload::Serves(request.key)) {
        KILN_RETURN_IF_ERROR(harness::OpenProduct(client.get(), request.key).status());
      }
      for (const int64_t m : SampleRange(request.m)) results.push_back({request.KeyAt(m)});
    }
    FetchKernels(context.daemon, results);
    absl::Status status = RunAll(*device, client.get(), results);
    context.json ? PrintRunsAsJson(results) : PrintRuns(results);
    return status;
  }

 private:
  // Compiles them all at once, which the launches would do one after another.
  static void FetchKernels(Daemon& daemon, std::vector<RunResult>& results) {
    Progress progress("compiling", static_cast<int64_t>(results.size()));
    const std::vector<absl::Status> statuses = CallForEach(results.size(), [&](size_t i) {
      v1::GetKernelRequest request;
      *request.mutable_key() = results[i].key;
      request.mutable_options()->set_omit_cubins(true);
      const auto kernel = daemon.Call<v1::GetKernelResponse>(request);
      if (kernel.ok()) results[i].kernel = kernel->variant().name();
      progress.Advance();
      return kernel.status();
    });
    for (size_t i = 0; i < results.size(); ++i) results[i].status = statuses[i];
  }

  absl::Status RunAll(harness::Device& device, kiln_client* client,
                      std::vector<RunResult>& results) const {
    Progress progress("running", static_cast<int64_t>(results.size()));
    std::vector<std::string> errors;
    for (RunResult& result : results) {
      if (result.status.ok()) result.status = RunOne(device, client, result);
      if (!result.status.ok()) {
        errors.push_back(absl::StrCat(DescribeOperation(result.key), " ",
                                      DescribeShape(result.key.shape()), ": ",
                                      result.status.message()));
      }
      progress.Advance();
    }
    return JoinErrors(absl::StatusCode::kAborted, errors);
  }

  absl::Status RunOne(harness::Device& device, kiln_client* client, RunResult& result) const {
    if (harness::LogitsWorkload::Serves(result.key)) {
      KILN_ASSIGN_OR_RETURN(const auto logits, harness::LogitsWorkload::Create(
                                                   device, client, result.key, key_count_));
      return CheckAndTime(logits, logits, client, result);
    }
    KILN_ASSIGN_OR_RETURN(const auto product,
                          harness::Workload::Create(device, client, result.key, splits_));
    return CheckAndTime(product, harness::Reference(product), client, result);
  }

  template <class Workload, class Reference>
  absl::Status CheckAndTime(const Workload& workload, const Reference& reference,
                            kiln_client* client, RunResult& result) const {
    const uint32_t flags = no_pdl_ ? 0 : harness::kServingFlags;
    const auto launch = [&](int copy) { return workload.Launch(client, copy, flags); };
    KILN_ASSIGN_OR_RETURN(const harness::Accuracy accuracy,
                          reference.Check([&] { return launch(0); }));
    result.error = accuracy.error;
    KILN_RETURN_IF_ERROR(accuracy.Verdict());

    KILN_ASSIGN_OR_RETURN(const std::vector<double> times, harness::Race(workload, {launch}));
    result.microseconds = times.front();
    if (result.microseconds > 0) {
      result.tflops = workload.Flops() / result.microseconds / 1e6;
      result.gigabytes_per_second = workload.Bytes() / result.microseconds / 1e3;
    }
    return absl::OkStatus();
  }

  KeyFlags key_;
  std::string shapes_path_;
  int32_t splits_ = 1;
  int32_t key_count_ = 8192;
  bool no_pdl_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeRunCommand() { return std::make_unique<RunCommand>(); }

}  // namespace kiln::tools::cli
