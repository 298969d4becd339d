#include "client/tools/harness/timing.h"

#include <algorithm>
#include <chrono>

#include "base/statistics.h"
#include "client/tools/harness/cuda_calls.h"
#include "client/tools/harness/matrix_batch.h"

namespace kiln::tools::harness {
namespace {

// Marks points in a stream. All work is queued before the first wait, so that the host stays ahead.
class Timeline {
 public:
  explicit Timeline(CUstream stream) : stream_(stream) {}
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline() {
    for (CUevent event : events_) Cuda().cuEventDestroy(event);
  }

  absl::Status Measure(absl::FunctionRef<absl::Status()> queue_work) {
    const auto start = std::chrono::steady_clock::now();
    KILN_RETURN_IF_ERROR(Mark());
    KILN_RETURN_IF_ERROR(queue_work());
    KILN_RETURN_IF_ERROR(Mark());
    const std::chrono::duration<double, std::micro> queueing =
        std::chrono::steady_clock::now() - start;
    longest_queueing_ = std::max(longest_queueing_, queueing.count());
    return absl::OkStatus();
  }

  // Returns the most microseconds that the host spent in one call of Measure.
  double longest_queueing() const { return longest_queueing_; }

  // Waits, and gives the microseconds of each measured stretch, over `divisor`.
  absl::StatusOr<std::vector<double>> Read(int divisor) const {
    KILN_CUDA(cuStreamSynchronize, stream_);
    std::vector<double> microseconds;
    for (size_t i = 0; i < events_.size(); i += 2) {
      float milliseconds = 0;
      KILN_CUDA(cuEventElapsedTime, &milliseconds, events_[i], events_[i + 1]);
      microseconds.push_back(1e3 * milliseconds / divisor);
    }
    return microseconds;
  }

 private:
  absl::Status Mark() {
    CUevent event = nullptr;
    KILN_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
    KILN_CUDA(cuEventRecord, events_.emplace_back(event), stream_);
    return absl::OkStatus();
  }

  CUstream stream_;
  std::vector<CUevent> events_;
  double longest_queueing_ = 0;
};

}  // namespace

void Rotation::RotateOver(int64_t bytes_of_a_copy) {
  constexpr int64_t kRotationBytes = int64_t{256} << 20, kMaxCopies = 32;
  copies = static_cast<int>(
      std::min(CeilDiv(kRotationBytes, std::max<int64_t>(bytes_of_a_copy, 1)), kMaxCopies));
}

int StandardLaunches(const Rotation& rotation) {
  return static_cast<int>(RoundUp(8, rotation.copies));
}

absl::StatusOr<LaunchGraph> LaunchGraph::Capture(const Rotation& rotation, LaunchFunction launch,
                                                 int launches) {
  LaunchGraph result;
  result.stream_ = rotation.device->stream();
  result.launches_ = launches;

  KILN_CUDA(cuStreamBeginCapture, result.stream_, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  absl::Status status;
  for (int i = 0; i < result.launches_ && status.ok(); ++i) status = launch(i % rotation.copies);
  CUgraph captured = nullptr;
  status.Update(CudaStatus(Cuda().cuStreamEndCapture(result.stream_, &captured), "the capture"));
  const std::unique_ptr<CUgraph_st, CUresult (*)(CUgraph)> owner(captured, Cuda().cuGraphDestroy);
  KILN_RETURN_IF_ERROR(status);

  CUgraphExec graph = nullptr;
  KILN_CUDA(cuGraphInstantiateWithFlags, &graph, captured, 0);
  result.graph_.reset(graph, Cuda().cuGraphExecDestroy);
  return result;
}

absl::StatusOr<std::vector<double>> LaunchGraph::Time(int replays) const {
  const auto replay = [&] {
    return CudaStatus(Cuda().cuGraphLaunch(graph_.get(), stream_), "cuGraphLaunch");
  };
  constexpr int kAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    Timeline timeline(stream_);
    KILN_RETURN_IF_ERROR(replay());
    for (int i = 0; i < replays; ++i) KILN_RETURN_IF_ERROR(timeline.Measure(replay));
    KILN_ASSIGN_OR_RETURN(std::vector<double> samples, timeline.Read(launches_));
    // If the host was held up between two marks for much of a replay's time, the GPU may have
    // run dry, and a sample then holds the wait.
    const double shortest_replay = launches_ * *std::min_element(samples.begin(), samples.end());
    if (timeline.longest_queueing() < shortest_replay / 2 || attempt == kAttempts) return samples;
  }
}

absl::StatusOr<std::vector<double>> Race(const Rotation& rotation,
                                         const std::vector<LaunchFunction>& contenders) {
  constexpr int kRounds = 7;
  std::vector<LaunchGraph> graphs;
  for (const LaunchFunction& launch : contenders) {
    KILN_ASSIGN_OR_RETURN(LaunchGraph graph,
                          LaunchGraph::Capture(rotation, launch, StandardLaunches(rotation)));
    graphs.push_back(std::move(graph));
  }
  std::vector<std::vector<double>> samples(graphs.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < graphs.size(); ++i) {
      KILN_ASSIGN_OR_RETURN(const std::vector<double> sample, graphs[i].Time(1));
      samples[i].push_back(sample.front());
    }
  }
  std::vector<double> medians(samples.size());
  std::transform(samples.begin(), samples.end(), medians.begin(), Median);
  return medians;
}

absl::StatusOr<std::vector<double>> TimeCold(const Rotation& rotation, LaunchFunction launch,
                                             int samples) {
  Timeline timeline(rotation.device->stream());
  for (int i = 0; i < samples; ++i) {
    KILN_RETURN_IF_ERROR(rotation.device->FlushCache());
    KILN_RETURN_IF_ERROR(timeline.Measure([&] { return launch(0); }));
  }
  return timeline.Read(1);
}

}  // namespace kiln::tools::harness
