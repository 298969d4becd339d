#include "client/tools/support/families.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/tools/cli/commands.h"
#include "client/tools/support/text.h"

namespace kiln::tools::cli {
namespace {

Row ParameterRow(const v1::Family::Parameter& parameter) {
  std::vector<std::string> choices;
  for (const v1::Spellings& choice : parameter.choices()) choices.push_back(choice.name());
  if (!choices.empty()) {
    return {parameter.name(), absl::StrJoin(choices, ", "), choices.front(), parameter.help()};
  }
  const int64_t fallback = parameter.fallback();
  // A shape always gives n and k, whatever default the family has for other callers.
  const bool required = parameter.name() == "n" || parameter.name() == "k" ||
                        fallback < parameter.least() || fallback > parameter.most();
  return {parameter.name(), FormatRange({parameter.least(), parameter.most()}),
          required ? "required" : absl::StrCat(fallback), parameter.help()};
}

void PrintFamilies(const Families& families) {
  for (const v1::Family& family : families) {
    if (&family != &families.front()) std::cout << '\n';
    std::cout << Printable(family.op().name() + ": " + family.summary()) << '\n';
    std::vector<Row> rows;
    for (const auto& parameter : family.parameters()) rows.push_back(ParameterRow(parameter));
    PrintTable({"parameter", "values", "default", "meaning"}, rows);
  }
}

class FamiliesCommand : public Command {
 public:
  absl::Status Run(const Context& context) override {
    KILN_ASSIGN_OR_RETURN(const Families families, ListFamilies(context.daemon));
    context.json ? PrintJson(Json::object({{"families", families}})) : PrintFamilies(families);
    return absl::OkStatus();
  }
};

}  // namespace

std::unique_ptr<Command> MakeFamiliesCommand() { return std::make_unique<FamiliesCommand>(); }

}  // namespace kiln::tools::cli
