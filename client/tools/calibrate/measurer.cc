#include "client/tools/calibrate/measurer.h"

#include <algorithm>
#include <cmath>

#include "absl/time/clock.h"
#include "base/status_macros.h"

namespace kiln::tools::calibrate {
namespace {

// These two assume a fast card, so that the estimates are short.
double MultiplyingMicroseconds(const harness::Workload& workload) {
  const double flops_per_microsecond = workload.a.dtype == KILN_FP8_E4M3 ? 1.5e9 : 0.75e9;
  return workload.Flops() / flops_per_microsecond;
}

double StreamingMicroseconds(const harness::Workload& workload) { return workload.Bytes() / 4e6; }

// Returns the fewest launches that both outgrow L2 and last long enough to hide a graph's own
// start. It depends on the shape alone, so that all of its candidates are timed alike.
int EconomicalLaunches(const harness::Workload& workload) {
  constexpr double kMinBytes = 150e6;
  constexpr double kMinMicroseconds = 300;
  const double microseconds =
      std::max(MultiplyingMicroseconds(workload), StreamingMicroseconds(workload));
  const double wanted =
      std::max({2.0, kMinBytes / workload.Bytes(), kMinMicroseconds / microseconds});
  return static_cast<int>(std::min<double>(std::ceil(wanted), harness::StandardLaunches(workload)));
}

std::string WithoutM(v1::RequestKey key) {
  key.mutable_shape()->clear_m();
  return key.SerializeAsString();
}

}  // namespace

absl::Status Measurer::Measure(v1::Measurement& measurement) {
  const v1::RequestKey& key = measurement.key();
  if (!workload_ || WithoutM(workload_->key) != WithoutM(key)) clients_.clear();
  KILN_ASSIGN_OR_RETURN(kiln_client* const client, ClientFor(key, measurement.candidate()));
  KILN_RETURN_IF_ERROR(SetShape(client, key));
  const auto launch = [&](int copy) {
    return workload_->Launch(client, copy, harness::kServingFlags);
  };

  KILN_ASSIGN_OR_RETURN(const harness::Accuracy accuracy,
                        reference_->Check([&] { return launch(0); }));
  if (std::isfinite(accuracy.error)) measurement.set_relative_error(accuracy.error);
  if (!accuracy.Verdict().ok()) {
    // A wrong kernel may also have written over the inputs of the next.
    reference_.reset();
    device_->DiscardInputs();
    return accuracy.Verdict();
  }

  KILN_ASSIGN_OR_RETURN(
      const std::vector<double> samples,
      cold_cache_ ? harness::TimeCold(*workload_, launch, samples_) : TimeSteady(launch));
  // Events resolve no finer, and more digits would only lengthen the record.
  for (const double sample : samples) measurement.add_microseconds(std::round(sample * 1e3) / 1e3);
  return absl::OkStatus();
}

absl::Status Measurer::SetShape(kiln_client* client, const v1::RequestKey& key) {
  if (reference_ && workload_->key.SerializeAsString() == key.SerializeAsString()) {
    return absl::OkStatus();
  }
  if (device_ == nullptr) {
    KILN_ASSIGN_OR_RETURN(device_, harness::Device::Open());
  }
  reference_.reset();
  workload_.reset();
  KILN_ASSIGN_OR_RETURN(workload_, harness::Workload::Create(*device_, client, key));
  reference_.emplace(*workload_);
  fastest_ = HUGE_VAL;
  return absl::OkStatus();
}

absl::StatusOr<kiln_client*> Measurer::ClientFor(v1::RequestKey key, const std::string& candidate) {
  if (!clients_.contains(candidate)) {
    key.set_force_tile(candidate);
    KILN_ASSIGN_OR_RETURN(harness::OwnedClient client, harness::CreateClient(socket_, key));
    clients_.emplace(candidate, std::move(client));
  }
  return clients_.at(candidate).get();
}

absl::StatusOr<std::vector<double>> Measurer::TimeSteady(harness::LaunchFunction launch) {
  // Slow candidates take most of the time, and one sample shows that they are slow.
  constexpr double kContenderRatio = 1.3;
  const int launches = EconomicalLaunches(*workload_);
  KILN_ASSIGN_OR_RETURN(const auto graph,
                        harness::LaunchGraph::Capture(*workload_, launch, launches));
  absl::SleepFor(rested_at_ - absl::Now());
  KILN_ASSIGN_OR_RETURN(std::vector<double> samples, graph.Time(1));
  int replays = 2;  // Each call of Time warms up with one.
  fastest_ = std::min(fastest_, samples.front());
  if (samples_ > 1 && samples.front() <= kContenderRatio * fastest_) {
    KILN_ASSIGN_OR_RETURN(const std::vector<double> more, graph.Time(samples_ - 1));
    samples.insert(samples.end(), more.begin(), more.end());
    replays += samples_;
  }
  // Busy tensor cores take a card to its power limit, where its clock swings by more than good
  // candidates differ.
  constexpr double kRestPerWork = 3;
  rested_at_ = absl::Now() + absl::Microseconds(kRestPerWork * replays * launches *
                                                MultiplyingMicroseconds(*workload_));
  return samples;
}

}  // namespace kiln::tools::calibrate
