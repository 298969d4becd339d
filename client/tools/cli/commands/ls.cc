#include "absl/strings/str_cat.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/json.h"
#include "client/tools/support/text.h"
#include "kiln/v1/admin.pb.h"

namespace kiln::tools::cli {
namespace {

void PrintEntries(const std::vector<v1::ListResponse::Entry>& entries) {
  constexpr size_t kKeyDigits = 12;
  constexpr size_t kScopeDigits = 20;  // `kiln export --scope` needs that many.
  std::vector<Row> rows;
  for (const auto& entry : entries) {
    const v1::ArtifactMetadata& metadata = entry.metadata();
    const std::string scope = metadata.scope().substr(0, kScopeDigits);
    rows.push_back(
        {metadata.source_key().substr(0, kKeyDigits), metadata.arch(), metadata.compiler(),
         FormatBytes(metadata.cubin_bytes()),
         scope.empty() ? absl::StrCat(metadata.registers()) : "",
         absl::StrCat(metadata.use_count()), FormatDate(metadata.last_used_unix_seconds()),
         absl::StrCat(metadata.label(), entry.pinned() ? " (pinned)" : "",
                      entry.imported() ? " (imported)" : "",
                      entry.imported() || scope.empty() ? "" : " (scope " + scope + ")")});
  }
  PrintTable({"key", "arch", "compiler", "size", "registers", "uses", "last used", "kernel"}, rows);
}

class LsCommand : public Command {
 public:
  absl::Status Run(const Context& context) override {
    std::vector<v1::ListResponse::Entry> entries;
    v1::ListRequest request;
    do {
      KILN_ASSIGN_OR_RETURN(const auto page, context.daemon.Call<v1::ListResponse>(request));
      entries.insert(entries.end(), page.entries().begin(), page.entries().end());
      request.set_page(page.next_page());
    } while (request.page() != 0);
    context.json ? PrintJson(Json::object({{"entries", entries}})) : PrintEntries(entries);
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<Command> MakeLsCommand() { return std::make_unique<LsCommand>(); }

}  // namespace kiln::tools::cli
