#include "daemon/frontends/builtin/kernel_headers.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/directives.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "daemon/build/keyed_job.h"
#include "kernels/core/registry.h"

namespace kiln::daemon {
namespace {

void AddIncludes(const std::string& text, const compiler::Headers& all, compiler::Headers& found) {
  for (const Directive& directive : ScanDirectives(text)) {
    if (directive.name != "include") continue;
    const auto header =
        all.find(std::string(absl::StripSuffix(absl::StripPrefix(directive.argument, "\""), "\"")));
    if (header != all.end() && found.insert(*header).second)
      AddIncludes(header->second, all, found);
  }
}

}  // namespace

KernelHeaders::Included KernelHeaders::IncludedBy(const std::string& prefix) {
  const absl::MutexLock lock(&mutex_);
  Included& included = by_prefix_[prefix];
  if (included.headers == nullptr) {
    auto found = std::make_shared<compiler::Headers>();
    AddIncludes(prefix, all_, *found);
    included = {found, HeadersDigest(*found)};
  }
  return included;
}

absl::StatusOr<compiler::Headers> LoadKernelHeaders(const std::string& overrides) {
  compiler::Headers headers;
  for (const kernels::Header& header : kernels::DeviceHeaders()) {
    headers.emplace(header.name, header.content);
  }
  if (overrides.empty()) return headers;
  int replaced = 0;
  for (auto& [name, content] : headers) {
    const std::string path = absl::StrCat(overrides, "/", name);
    if (std::error_code absent; !std::filesystem::exists(path, absent)) continue;
    KILN_ASSIGN_OR_RETURN(content, ReadFile(path));
    ++replaced;
  }
  if (replaced == 0) {
    return absl::NotFoundError(absl::StrCat(
        overrides, " holds none of the kernel headers, such as ", headers.begin()->first));
  }
  log::Info("kernel_headers_replaced", {{"from", overrides}, {"count", replaced}});
  return headers;
}

}  // namespace kiln::daemon
