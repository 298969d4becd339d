#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/tools/cli/commands.h"
#include "client/tools/cli/key_flags.h"
#include "client/tools/cli/nvcc_misses.h"
#include "client/tools/support/json.h"
#include "client/tools/support/key.h"
#include "client/tools/support/text.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::tools::cli {
namespace {

std::string DescribeBlocks(const v1::Recipe& launch) {
  return absl::StrCat(launch.block_threads(), " threads, ",
                      FormatBytes(launch.shared_memory_bytes()), " of shared memory",
                      launch.has_then() ? "; then " + DescribeBlocks(launch.then()) : "");
}

void PrintExplanation(const v1::ExplainResponse& explanation, bool all_candidates) {
  constexpr size_t kShownCandidates = 12;
  const v1::CostModel& model = explanation.cost_model();
  const v1::RequestKey& key = explanation.key();
  PrintFields({
      {"request", absl::StrCat(DescribeOperation(key), " ", DescribeShape(key.shape()))},
      {"target", absl::StrCat(key.arch(), " with ", key.sm_count(), " SMs, by ", key.compiler())},
      {"kernel",
       absl::StrCat(explanation.variant().name(), key.force_tile().empty() ? "" : " (forced)")},
      {"serves",
       absl::StrCat("M = ", explanation.range().first(), "..", explanation.range().last())},
      {"block", DescribeBlocks(explanation.variant().recipe())},
      {"source key", explanation.source_key()},
      {"compiler build", explanation.compiler_build()},
      {"cached", explanation.cached() ? "yes" : "no"},
      {"cost model", (model.name().empty() ? "the family's own estimate" : model.name()) +
                         (model.gpu_model().empty() ? "" : ", fitted on " + model.gpu_model())},
  });

  std::vector<Row> candidates;
  for (const auto& candidate : explanation.candidates()) {
    const bool chosen = candidate.name() == explanation.variant().name();
    if (!all_candidates && !chosen && candidates.size() >= kShownCandidates) continue;
    candidates.push_back({absl::StrFormat("%.2f", candidate.predicted_microseconds()),
                          absl::StrCat(candidate.name(), chosen ? " (chosen)" : "")});
  }
  std::cout << '\n';
  PrintTable({"predicted us", "candidate"}, candidates);
  if (const int64_t hidden = explanation.candidates_size() - std::ssize(candidates); hidden > 0) {
    std::cout << "and " << hidden << " slower ones, which --all lists\n";
  }

  std::vector<Row> hashed;
  for (const auto& input : explanation.hashed()) hashed.push_back({input.name(), input.value()});
  std::cout << '\n';
  PrintTable({"hashed", "value"}, hashed);
}

class ExplainCommand : public Command {
 public:
  void AddOptions(CLI::App& app) override {
    app.footer(
        "With an nvcc command after --, says whether `kiln exec` has it cached, or why not.");
    key_.AddShapeOption(app);
    app.add_flag("--misses", misses_, "Say why each recorded nvcc command had to compile");
    app.add_flag("--all", all_, "List every candidate");
    app.add_flag("--source", source_, "Print only the source that would be compiled");
    key_.AddOptions(app);
  }

  bool TakesCommandLine() const override { return true; }

  absl::Status Run(const Context& context) override {
    const std::array forms = {key_.has_shape(), misses_, !context.command_line.empty()};
    if (std::ranges::count(forms, true) != 1) {
      return absl::InvalidArgumentError("one of --shape, --misses and `-- nvcc ...` is required");
    }
    if (misses_) return ExplainPastMisses(context);
    if (!context.command_line.empty()) return ExplainNvccCommand(context);
    v1::ExplainRequest request;
    KILN_ASSIGN_OR_RETURN(*request.mutable_key(), key_.KeyWithShape(context.daemon));
    KILN_ASSIGN_OR_RETURN(const auto explanation,
                          context.daemon.Call<v1::ExplainResponse>(request));
    NoteAssumedGpu(request.key(), explanation.key());
    if (context.json) {
      PrintJson(explanation);
    } else if (source_) {
      std::cout << explanation.source();
    } else {
      PrintExplanation(explanation, all_);
    }
    return absl::OkStatus();
  }

 private:
  KeyFlags key_;
  bool all_ = false;
  bool misses_ = false;
  bool source_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeExplainCommand() { return std::make_unique<ExplainCommand>(); }

}  // namespace kiln::tools::cli
