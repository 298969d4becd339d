#include "client/tools/calibrate/campaign.h"

#include <future>
#include <map>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/tools/support/parallel.h"
#include "client/tools/support/progress.h"

namespace kiln::tools::calibrate {
namespace {

// Compiles every candidate of every batch in the background, batch by batch.
class Precompiler {
 public:
  Precompiler(Daemon& daemon, const std::vector<Batch>& batches, absl::Time deadline)
      : results_(batches.size()) {
    for (size_t b = 0; b < batches.size(); ++b) {
      for (const v1::Measurement& measurement : batches[b]) {
        if (results_[b].contains(measurement.candidate())) continue;
        Job& job = jobs_.emplace_back();
        *job.request.mutable_key() = measurement.key();
        job.request.mutable_key()->set_force_tile(measurement.candidate());
        job.request.mutable_options()->set_prewarm(true);
        job.request.mutable_options()->set_omit_cubins(true);
        results_[b][measurement.candidate()] = job.result.get_future();
      }
    }
    thread_ = std::jthread([this, &daemon, deadline](const std::stop_token& stop) {
      CallForEach(jobs_.size(), [&](size_t i) {
        const bool wanted = !stop.stop_requested() && absl::Now() < deadline;
        jobs_[i].result.set_value(
            wanted ? daemon.Call<v1::GetKernelResponse>(jobs_[i].request).status()
                   : absl::CancelledError("out of time"));
        // Every job must set its result, so none may stop the others.
        return absl::OkStatus();
      });
    });
  }

  // Waits for the compile.
  absl::Status Result(size_t batch, const std::string& candidate) const {
    return results_[batch].at(candidate).get();
  }

  absl::Status WaitForAll() const {
    Progress progress("compiling", std::ssize(jobs_));
    for (const auto& batch : results_) {
      for (const auto& [candidate, result] : batch) {
        if (IsDaemonLost(result.get())) return result.get();
        progress.Advance();
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Job {
    v1::GetKernelRequest request;
    std::promise<absl::Status> result;
  };

  std::vector<Job> jobs_;
  std::vector<std::map<std::string, std::shared_future<absl::Status>>> results_;
  std::jthread thread_;
};

// These say nothing of the candidate, which a later run should try again.
bool EndsCampaign(const absl::Status& status) {
  return IsDaemonLost(status) || absl::IsNotFound(status) || absl::IsResourceExhausted(status);
}

}  // namespace

absl::StatusOr<CampaignTotals> RunCampaign(Daemon& daemon, const std::vector<Batch>& batches,
                                           const CampaignOptions& options,
                                           MeasuringProcess& process, RecordWriter& writer) {
  const absl::Time start = absl::Now();
  CampaignTotals totals;
  for (const Batch& batch : batches) totals.remaining += std::ssize(batch);
  const Precompiler precompiler(daemon, batches, options.deadline);
  if (!options.overlap) KILN_RETURN_IF_ERROR(precompiler.WaitForAll());

  Progress progress("measuring", totals.remaining);
  for (size_t b = 0; b < batches.size(); ++b) {
    // Each crash or hang costs a new process, so a candidate gets one for each problem.
    std::map<std::string, absl::Status> crashed;
    for (v1::Measurement measurement : batches[b]) {
      absl::Status status = precompiler.Result(b, measurement.candidate());
      const absl::Time compiled = absl::Now();
      if (compiled >= options.deadline) break;
      status.Update(crashed[measurement.candidate()]);
      if (status.ok()) {
        status = process.Measure(measurement);
        if (options.isolate) process.Stop();
        if (absl::IsInternal(status)) {
          crashed[measurement.candidate()] = absl::AbortedError(absl::StrCat(
              "not run after M = ", measurement.key().shape().m(), " gave: ", status.message()));
        }
      }
      if (EndsCampaign(status)) return status;
      measurement.set_failure(std::string{status.message()});
      KILN_RETURN_IF_ERROR(writer.Append(measurement));
      totals.measuring += absl::Now() - compiled;
      ++totals.measured;
      --totals.remaining;
      progress.Advance();
    }
  }
  totals.waiting_for_compiles = absl::Now() - start - totals.measuring;
  return totals;
}

}  // namespace kiln::tools::calibrate
