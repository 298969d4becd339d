#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/quote.h"
#include "client/tools/calibrate/campaign.h"
#include "client/tools/calibrate/report.h"
#include "client/tools/calibrate/shapes.h"
#include "client/tools/calibrate/summary.h"
#include "client/tools/cli/commands.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/cli/requests.h"
#include "client/tools/harness/gpu.h"
#include "client/tools/harness/workload.h"
#include "client/tools/support/files.h"
#include "client/tools/support/shapes_file.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

using calibrate::Record;
using calibrate::Subject;

absl::StatusOr<Record> LoadRecord(const std::string& path) {
  KILN_ASSIGN_OR_RETURN(const std::string text, ReadInput(path, calibrate::kMaxRecordBytes));
  KILN_ASSIGN_OR_RETURN(Record record, calibrate::ParseRecord(path, text));
  if (record.intact_bytes < text.size())
    Note(path + ": leaving out a last line that was cut short");
  return record;
}

bool Failed(const v1::Measurement& measurement) { return !measurement.failure().empty(); }

// Leaves the record with the measurements of one cost model.
absl::Status KeepOnly(const std::string& cost_model, Record& record) {
  std::erase_if(record.measurements,
                [&](const auto& measurement) { return measurement.cost_model() != cost_model; });
  if (!record.measurements.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the record has no measurement under the cost model ", Quote(cost_model)));
}

absl::Status Refresh(Daemon& daemon, Record& record) {
  const int64_t recorded = std::ssize(record.measurements);
  KILN_RETURN_IF_ERROR(calibrate::RefreshFeatures(daemon, record));
  if (const int64_t dropped = recorded - std::ssize(record.measurements); dropped > 0) {
    Note(absl::StrCat("leaving out ", Count(dropped, "measurement"),
                      " of candidates that the daemon does not have"));
  }
  return absl::OkStatus();
}

absl::Status ApplyFits(Daemon& daemon, const Record& record,
                       const std::vector<calibrate::Fit>& fits) {
  v1::ApplyProfilesRequest request;
  for (const calibrate::Fit& fit : fits) {
    if (const std::string objection = fit.Objection(); !objection.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("nothing applied. ", fit.model.name(), ": ", objection,
                       fits.size() > 1 ? ". --cost-model applies another one alone" : ""));
    }
    *request.add_profiles() = fit.ToProfile(record.header);
  }
  KILN_RETURN_IF_ERROR(daemon.Call<v1::ApplyProfilesResponse>(request).status());
  Note(absl::StrCat("applied ", Count(std::ssize(fits), "profile"), " for ",
                    Printable(record.header.gpu_model())));
  return absl::OkStatus();
}

class CalibrateCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.add_option("--record", record_path_,
                   "The measurements, as JSON Lines; an existing file is resumed")
        ->capture_default_str();
    app.add_option("--report", report_path_, "The HTML report to write")->capture_default_str();

    app.option_defaults()->group("Fitting");
    app.add_flag("--fit-only", fit_only_, "Measure nothing, and so need no GPU: fit to the record");
    app.add_flag("--refresh-features", refresh_,
                 "Fit with the daemon's features, not the recorded ones");
    app.add_flag("--apply", apply_,
                 "Have the daemon use the fit for this model of GPU, if it is sound");
    app.add_option("--cost-model", cost_model_,
                   "Fit and apply only this one of the record's cost models");

    app.option_defaults()->group("What to measure");
    app.add_flag("--retry-failed", retry_failed_, "Measure again what the record has as failed");
    app.add_option("--train", training_path_,
                   "A shapes file to fit to (default: common models' layers)");
    app.add_option("--held-out", held_out_path_,
                   "A shapes file to judge by (default: other models' layers)");
    app.add_option("--m-values", m_values_, "How many values stand for a range of M")
        ->capture_default_str();
    app.add_option("--candidates", limits_.training, "Candidates for each training shape; 0 is all")
        ->capture_default_str();
    app.add_option("--held-out-candidates", limits_.held_out,
                   "The same for held-out shapes (default: all)");

    app.option_defaults()->group("How to measure");
    app.add_option("--samples", samples_, "Timings of each candidate that is near the fastest")
        ->capture_default_str();
    app.add_option("--cache", cache_,
                   "steady (back-to-back launches) or cold (each after an L2 flush)")
        ->capture_default_str();
    app.add_option("--seed", seed_, "Of the order of measuring")->capture_default_str();
    app.add_option("--time-limit", time_limit_,
                   "Seconds after which to stop measuring and fit what there is");
    app.add_option("--hang-timeout", hang_timeout_,
                   "Seconds after which a candidate counts as hung")
        ->capture_default_str();
    app.add_flag("--overlap", campaign_.overlap,
                 "Start measuring while the daemon is still compiling");
    app.add_flag("--isolate", campaign_.isolate, "Use a new process for every measurement");
    app.add_flag("--serve-measurements", serves_measurements_)->group("");
    key_.AddOptions(app);
  }

  absl::Status Run(const Context& context) override {
    KILN_RETURN_IF_ERROR(CheckFlags());
    Daemon& daemon = context.daemon;
    if (serves_measurements_)
      return calibrate::ServeMeasurements(daemon.socket(), cache_ == "cold", samples_);
    if (!fit_only_) {
      KILN_RETURN_IF_ERROR(Measure(daemon));
    } else if (key_.has_key_flags() || !training_path_.empty() || !held_out_path_.empty()) {
      Note("--fit-only takes its shapes, types and GPU from the record; --cost-model narrows it");
    }
    return FitAndReport(context);
  }

 private:
  absl::Status FitAndReport(const Context& context) const {
    Daemon& daemon = context.daemon;
    KILN_ASSIGN_OR_RETURN(Record record, LoadRecord(record_path_));
    if (!cost_model_.empty()) KILN_RETURN_IF_ERROR(KeepOnly(cost_model_, record));
    if (record.measurements.empty()) {
      return absl::FailedPreconditionError(record_path_ + " has no measurement");
    }
    if (!retry_failed_ && std::ranges::any_of(record.measurements, Failed)) {
      Note("some candidates failed: --retry-failed measures them again");
    }
    // A fit must beat the coefficients in force now, not those of the time of measuring.
    const bool asks_daemon = refresh_ || apply_;
    if (asks_daemon) KILN_RETURN_IF_ERROR(Refresh(daemon, record));
    absl::StatusOr<std::vector<calibrate::Fit>> fits = calibrate::FitRecord(record);
    if (asks_daemon && fits.ok()) {
      for (calibrate::Fit& fit : *fits) KILN_RETURN_IF_ERROR(calibrate::PreviewPlans(daemon, fit));
    }
    const std::vector<calibrate::Fit> none;
    const std::vector<calibrate::Fit>& made = fits.ok() ? *fits : none;
    context.json ? PrintJson(calibrate::SummaryJson(record, made))
                 : calibrate::PrintSummary(record, made);
    KILN_RETURN_IF_ERROR(fits.status());
    KILN_RETURN_IF_ERROR(WriteOutput(report_path_, calibrate::HtmlReport(record, made)));
    Note(absl::StrCat("wrote ", report_path_));
    return apply_ ? ApplyFits(daemon, record, made) : absl::OkStatus();
  }

  absl::Status CheckFlags() const {
    std::error_code ignored;
    if (std::filesystem::equivalent(record_path_, report_path_, ignored) ||
        std::filesystem::absolute(record_path_, ignored).lexically_normal() ==
            std::filesystem::absolute(report_path_, ignored).lexically_normal()) {
      return absl::InvalidArgumentError("--report would overwrite the record");
    }
    if (cache_ != "steady" && cache_ != "cold") {
      return absl::InvalidArgumentError("--cache must be steady or cold");
    }
    using Bounds = std::tuple<const char*, double, double, double>;
    for (const auto& [name, value, least, most] :
         {Bounds{"--m-values", m_values_, 1, 100},
          {"--candidates", limits_.training, 0, 100'000},
          {"--held-out-candidates", limits_.held_out, 0, 100'000},
          {"--samples", samples_, 1, 1000},
          {"--time-limit", time_limit_, 0, 604'800},
          {"--hang-timeout", hang_timeout_, 0.1, 86'400}}) {
      if (!(value >= least && value <= most)) {
        return absl::InvalidArgumentError(
            absl::StrCat(name, " must be from ", least, " to ", most));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Measure(Daemon& daemon) {
    KILN_ASSIGN_OR_RETURN(const v1::RequestKey key, key_.Key());
    if (const std::string& forced = key.force_tile();
        !forced.empty() && forced != "mma" && forced != "wgmma") {
      return absl::InvalidArgumentError(
          "a calibration compares candidates, so --force-tile and KILN_FORCE_TILE may only be mma "
          "or wgmma");
    }
    if (time_limit_ > 0) campaign_.deadline = absl::Now() + absl::Seconds(time_limit_);
    KILN_ASSIGN_OR_RETURN(const harness::GpuInfo gpu, harness::DescribeGpu());
    KILN_ASSIGN_OR_RETURN(const std::vector<Subject> subjects, GatherSubjects(daemon, key));
    if (subjects.front().key.gpu_model() != gpu.model) {
      return absl::InvalidArgumentError(
          "only the local GPU can be measured: leave out --arch and --gpu-model");
    }
    Record record;
    if (std::filesystem::exists(record_path_)) {
      KILN_ASSIGN_OR_RETURN(record, LoadRecord(record_path_));
    }
    for (const Subject& subject : subjects) {
      KILN_RETURN_IF_ERROR(record.AssignRole(subject.key, subject.held_out));
    }
    if (retry_failed_) std::erase_if(record.measurements, Failed);
    KILN_ASSIGN_OR_RETURN(const calibrate::Schedule schedule,
                          calibrate::MakeSchedule(daemon, subjects, record, limits_, seed_));
    KILN_ASSIGN_OR_RETURN(const v1::RecordHeader header, MakeHeader(daemon, gpu, schedule));
    KILN_RETURN_IF_ERROR(record.StartRun(header));
    if (schedule.batches.empty()) return absl::OkStatus();

    KILN_ASSIGN_OR_RETURN(auto writer,
                          calibrate::RecordWriter::Open(record_path_, record.intact_bytes));
    KILN_RETURN_IF_ERROR(writer.Append(header));
    calibrate::MeasuringProcess process(
        {"kiln", "calibrate", "--serve-measurements", "--socket", daemon.socket(), "--cache",
         cache_, "--samples", absl::StrCat(samples_)},
        absl::Seconds(hang_timeout_));
    KILN_ASSIGN_OR_RETURN(
        const calibrate::CampaignTotals totals,
        calibrate::RunCampaign(daemon, schedule.batches, campaign_, process, writer));
    Note(absl::StrCat("added ", Count(totals.measured, "measurement"), " to ", record_path_, " in ",
                      FormatSeconds(absl::ToDoubleSeconds(totals.measuring)), ", and waited ",
                      FormatSeconds(absl::ToDoubleSeconds(totals.waiting_for_compiles)),
                      " for compiles"));
    if (totals.remaining > 0) {
      Note(absl::StrCat("out of time with ", totals.remaining, " to go: the same command resumes"));
    }
    return absl::OkStatus();
  }

  // The training subjects come first.
  absl::StatusOr<std::vector<Subject>> GatherSubjects(Daemon& daemon,
                                                      const v1::RequestKey& key) const {
    KILN_ASSIGN_OR_RETURN(const Families families, ListFamilies(daemon));
    KILN_ASSIGN_OR_RETURN(const harness::OwnedClient client,
                          harness::CreateClient(daemon.socket(), key));
    std::vector<Subject> subjects;
    for (const bool held_out : {false, true}) {
      const std::string& path = held_out ? held_out_path_ : training_path_;
      KILN_ASSIGN_OR_RETURN(std::vector<Request> requests,
                            path.empty() ? calibrate::BuiltInShapes(families, key, held_out)
                                         : ReadShapesFile(path, families, key));
      KILN_ASSIGN_OR_RETURN(requests, Resolve(daemon, std::move(requests)));
      for (const Request& request : requests) {
        KILN_RETURN_IF_ERROR(harness::OpenProduct(client.get(), request.key).status());
        calibrate::AddSubject(
            {request.key, calibrate::SpreadOverRange(request, m_values_), held_out}, subjects);
      }
    }
    return subjects;
  }

  absl::StatusOr<v1::RecordHeader> MakeHeader(Daemon& daemon, const harness::GpuInfo& gpu,
                                              const calibrate::Schedule& schedule) const {
    v1::StatsRequest request;
    request.set_probe_compilers(true);
    KILN_ASSIGN_OR_RETURN(const auto stats, daemon.Call<v1::StatsResponse>(request));
    v1::RecordHeader header;
    header.set_kiln_calibration(calibrate::kRecordFormat);
    header.set_gpu_model(gpu.model);
    header.set_driver_version(gpu.driver_version);
    for (const auto& compiler : stats.compilers()) {
      if (compiler.build() == schedule.compiler_build)
        header.set_toolkit_version(compiler.toolkit_version());
    }
    header.set_kiln_version(stats.version());
    header.set_compiler_build(schedule.compiler_build);
    header.set_cache_policy(cache_);
    header.set_seed(seed_);
    header.set_started_unix_seconds(absl::ToUnixSeconds(absl::Now()));
    header.mutable_cost_models()->Assign(schedule.cost_models.begin(), schedule.cost_models.end());
    return header;
  }

  KeyFlags key_;
  std::string record_path_ = "kiln-calibration.jsonl";
  std::string report_path_ = "kiln-calibration.html";
  std::string training_path_;
  std::string held_out_path_;
  std::string cost_model_;
  std::string cache_ = "steady";
  int32_t m_values_ = 8;
  int32_t samples_ = 3;
  int64_t seed_ = 1;
  double time_limit_ = 0;
  double hang_timeout_ = 30;
  calibrate::CandidateLimits limits_ = {.training = 48};
  calibrate::CampaignOptions campaign_;
  bool fit_only_ = false;
  bool retry_failed_ = false;
  bool refresh_ = false;
  bool apply_ = false;
  bool serves_measurements_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCalibrateCommand() { return std::make_unique<CalibrateCommand>(); }

}  // namespace kiln::tools::cli
