#include "kernels/core/source_writer.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace kiln::kernels {

void SourceWriter::Number(absl::string_view name, int64_t value) {
  Member(absl::StrCat("static constexpr int ", name, " = ", value, ";"));
}

void SourceWriter::Flag(absl::string_view name, bool value) {
  Member(absl::StrCat("static constexpr bool ", name, value ? " = true;" : " = false;"));
}

void SourceWriter::Type(absl::string_view name, absl::string_view type) {
  Member(absl::StrCat("using ", name, " = ", type, ";"));
}

void SourceWriter::Member(absl::string_view text) { absl::StrAppend(&members_, "  ", text, "\n"); }

void SourceWriter::Entry(absl::string_view name, absl::string_view space, int threads,
                         int blocks_per_sm) {
  if (first_entry_.empty()) first_entry_ = std::string(name);
  absl::SubstituteAndAppend(&entries_, R"(
extern "C" __global__ void __launch_bounds__($2, $3)
$0(const __grid_constant__ kiln::$1::Parameters<$4::Config> parameters) {
  kiln::$1::Run(parameters);
}
)",
                            name, space, threads, blocks_per_sm, Namespace());
}

void SourceWriter::EndConfig() {
  ended_ += OpenConfig();
  members_.clear();
  entries_.clear();
  ++ended_configs_;
}

std::string SourceWriter::Namespace() const {
  return ended_configs_ == 0 ? "kiln" : absl::StrCat("kiln::launch_", ended_configs_ + 1);
}

std::string SourceWriter::OpenConfig() const {
  if (entries_.empty()) return "";
  return absl::Substitute("\nnamespace $0 {\nstruct Config {\n$1};\n}  // namespace $0\n$2",
                          Namespace(), members_, entries_);
}

KernelSource SourceWriter::Finish(std::string label, int effort) const {
  return {.label = std::move(label),
          .prefix = absl::StrCat("#include \"", header_, "\"\n"),
          .body = ended_ + OpenConfig(),
          .entry = first_entry_,
          .effort = effort};
}

}  // namespace kiln::kernels
