#include "client/tools/support/families.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/quote.h"
#include "client/tools/support/key.h"
#include "client/tools/support/text.h"
#include "kiln/v1/kernels.pb.h"

namespace kiln::tools {

absl::StatusOr<Families> ListFamilies(Daemon& daemon) {
  KILN_ASSIGN_OR_RETURN(const auto list,
                        daemon.Call<v1::ListFamiliesResponse>(v1::ListFamiliesRequest()));
  return Families(list.families().begin(), list.families().end());
}

absl::StatusOr<const v1::Family*> FindFamily(const Families& families, absl::string_view op) {
  const std::string bare = Bare(op);
  const auto is_op = [&](const std::string& spelling) { return Bare(spelling) == bare; };
  std::vector<std::string> names;
  for (const v1::Family& family : families) {
    const v1::Spellings& own = family.op();
    if (bare.empty() || is_op(own.name()) || std::ranges::any_of(own.others(), is_op)) {
      return &family;
    }
    names.push_back(own.name());
  }
  return absl::InvalidArgumentError(
      absl::StrCat("op ", Quote(op, Printable), " is not valid: use ", absl::StrJoin(names, ", ")));
}

std::vector<std::string> MissingDimensions(const v1::Family& family, const v1::RequestKey& key) {
  std::vector<std::string> names;
  for (const auto& [name, given] : {std::pair{"n", key.shape().n()}, {"k", key.shape().k()}}) {
    if (given == 0 &&
        std::ranges::count(family.parameters(), name, &v1::Family::Parameter::name) > 0) {
      names.emplace_back(name);
    }
  }
  return names;
}

absl::StatusOr<Request> ParseShape(absl::string_view text, const Families& families,
                                   const v1::RequestKey& key) {
  KILN_ASSIGN_OR_RETURN(const v1::Family* family, FindFamily(families, key.op()));
  const std::vector<std::string> names = MissingDimensions(*family, key);
  const std::string plain = absl::StrReplaceAll(text, {{"\u00d7", "x"}});
  const std::vector<absl::string_view> parts = absl::StrSplit(plain, absl::ByAnyChar("xX*,"));
  if (parts.size() != 1 + names.size()) {
    std::string form = "M";
    for (const std::string& name : names) form += "x" + absl::AsciiStrToUpper(name);
    return absl::InvalidArgumentError(absl::StrCat("the shape ", Quote(text, Printable), " is not ",
                                                   form, ", which this ", family->op().name(),
                                                   " needs"));
  }
  Request request = {std::string(text), key};
  KILN_ASSIGN_OR_RETURN(request.m, ParseRange("m", parts[0]));
  for (size_t i = 0; i < names.size(); ++i) {
    KILN_RETURN_IF_ERROR(SetInKey(request.key, names[i], parts[i + 1]));
  }
  return request;
}

}  // namespace kiln::tools
