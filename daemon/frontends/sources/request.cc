#include "daemon/frontends/sources/request.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/directives.h"
#include "base/quote.h"
#include "base/status_macros.h"
#include "daemon/build/keyed_job.h"
#include "daemon/frontends/sources/options.h"
#include "daemon/frontends/sources/prefix.h"
#include "kernels/core/arch.h"

namespace kiln::sources {
namespace {

using Items = std::vector<std::string>;

constexpr size_t kMaxNameBytes = 255;

absl::Status Invalid(const char* what, absl::string_view value, absl::string_view fault) {
  return absl::InvalidArgumentError(absl::StrCat(what, " ", Quote(value), " ", fault));
}

bool HasControls(absl::string_view text) {
  return std::any_of(text.begin(), text.end(), absl::ascii_iscntrl);
}

absl::Status CheckSizes(const v1::CompileRequest& request) {
  size_t bytes = request.source().size();
  for (const auto& header : request.headers()) bytes += header.content().size();
  if (bytes > kMaxTextBytes || request.headers_size() > kMaxHeaders) {
    return absl::InvalidArgumentError(
        absl::StrCat("the source and its ", request.headers_size(), " headers have ", bytes,
                     " bytes, and the limits are ", kMaxHeaders, " headers and ",
                     kMaxTextBytes >> 20, " MiB; register large trees as libraries"));
  }
  for (const auto& [what, items] : {std::pair("kernel", &request.kernels()),
                                    {"define", &request.defines()},
                                    {"option", &request.options()},
                                    {"library", &request.libraries()}}) {
    if (items->size() > kMaxListLength) {
      return absl::InvalidArgumentError(
          absl::StrCat("the ", what, " list is longer than ", kMaxListLength));
    }
    for (const std::string& item : *items) {
      if (item.size() > kMaxItemBytes)
        return Invalid(what, item, absl::StrCat("is longer than ", kMaxItemBytes, " bytes"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> CleanText(const char* what, const std::string& name,
                                      const std::string& text) {
  if (absl::StrContains(text, '\0'))
    return Invalid(what, name, "has a zero byte: it is binary or UTF-16, and must be UTF-8");
  return NormalizeSource(text);
}

absl::StatusOr<std::string> CleanFileName(const std::string& given) {
  const std::string name = given.substr(given.rfind('/') + 1);
  if (name.size() > kMaxNameBytes || HasControls(name))
    return Invalid("file name", name, "is too long or has control characters");
  // NVRTC writes the name between quotes as it is.
  return name.empty() ? compiler::kDefaultFileName
                      : absl::StrReplaceAll(name, {{"\"", "_"}, {"\\", "_"}});
}

absl::StatusOr<compiler::Headers> CleanHeaders(const v1::CompileRequest& request) {
  compiler::Headers headers;
  for (const auto& header : request.headers()) {
    if (header.name().size() > kMaxNameBytes)
      return Invalid("header name", header.name(),
                     absl::StrCat("is longer than ", kMaxNameBytes, " bytes"));
    const std::filesystem::path path = std::filesystem::path(header.name()).lexically_normal();
    if (HasControls(header.name()) || !path.has_filename() || path.is_absolute() || path == "." ||
        *path.begin() == "..") {
      return Invalid("header name", header.name(),
                     "must be the relative path of a file, with no '..'");
    }
    KILN_ASSIGN_OR_RETURN(const std::string text,
                          CleanText("header", header.name(), header.content()));
    if (headers.try_emplace(path, text).first->second != text) {
      return Invalid("header", header.name(), "is given twice, with different content");
    }
  }
  for (const auto& [name, text] : headers) {
    const auto inside = headers.lower_bound(name + "/");
    if (inside != headers.end() && absl::StartsWith(inside->first, name + "/")) {
      return Invalid("header", name, "is both a file and a folder");
    }
  }
  return headers;
}

// Accepts "N" or "F(a, b)".
bool IsMacroName(absl::string_view name) {
  const auto is_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  const absl::string_view word = name.substr(0, name.find('('));
  const absl::string_view parameters = name.substr(word.size());
  return !word.empty() && !absl::ascii_isdigit(word[0]) &&
         std::all_of(word.begin(), word.end(), is_word) &&
         (parameters.empty() || parameters.find(')') == parameters.size() - 1);
}

absl::Status AddDefine(const std::string& define, compiler::Job& job) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(define, absl::MaxSplits('=', 1));
  if (!IsMacroName(parts.first) || HasControls(define) ||
      absl::EndsWith(absl::StripAsciiWhitespace(define), "\\")) {
    return Invalid("define", define, "must be NAME or NAME=VALUE, on one line");
  }
  job.defines[parts.first] = absl::StrContains(define, '=') ? parts.second : "1";
  return absl::OkStatus();
}

// Spells it as the built-in kernels do, but any target that a compiler may know is welcome.
absl::StatusOr<std::string> CleanArch(const std::string& given) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(given));
  if (lower.empty()) return "sm_90a";
  const std::string target =
      absl::StrReplaceAll(absl::StripPrefix(absl::StripPrefix(lower, "sm"), "_"), {{".", ""}});
  const size_t digits = std::min(target.find_first_not_of("0123456789"), target.size());
  const std::string suffix = target.substr(digits);
  const bool is_target =
      (digits == 2 || digits == 3) && (suffix.empty() || suffix == "a" || suffix == "f");
  if (is_target && !suffix.empty()) return "sm_" + target;
  if (const auto known = kernels::ParseArch(given); known.ok()) return std::string((*known)->name);
  if (is_target) return "sm_" + target;
  return Invalid("arch", given, "is not a target such as sm_80, sm_90a or sm_100f");
}

absl::Status AddArguments(const v1::CompileRequest& request, compiler::Job& job) {
  for (const std::string& kernel : request.kernels()) {
    job.kernels.emplace_back(absl::StripAsciiWhitespace(kernel));
    std::string& name = job.kernels.back();
    std::replace_if(name.begin(), name.end(), absl::ascii_isspace, ' ');
    if (name.empty() || HasControls(name))
      return Invalid("kernel", kernel, "is not a name such as reduce<float>");
  }
  KILN_ASSIGN_OR_RETURN(CheckedOptions options,
                        CheckOptions(Items(request.options().begin(), request.options().end())));
  job.options = std::move(options.flags);
  options.defines.insert(options.defines.end(), request.defines().begin(), request.defines().end());
  for (const std::string& define : options.defines) KILN_RETURN_IF_ERROR(AddDefine(define, job));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<compiler::Job> MakeJob(const v1::CompileRequest& request,
                                      const Libraries& libraries) {
  KILN_RETURN_IF_ERROR(CheckSizes(request));
  if (request.source().empty()) return absl::InvalidArgumentError("the source is empty");
  compiler::Job job = {.preamble = compiler::Preamble::kAsNvcc,
                       .untrusted = true,
                       .outputs = {.ptx = request.want_ptx(), .parameter_bytes = true}};
  KILN_ASSIGN_OR_RETURN(job.backend, daemon::ParseBackend(request.compiler()));
  KILN_ASSIGN_OR_RETURN(job.arch, CleanArch(request.arch()));
  KILN_ASSIGN_OR_RETURN(job.file_name, CleanFileName(request.file_name()));
  KILN_RETURN_IF_ERROR(AddArguments(request, job));
  KILN_ASSIGN_OR_RETURN(compiler::Headers headers, CleanHeaders(request));
  job.headers = std::make_shared<compiler::Headers>(std::move(headers));
  KILN_ASSIGN_OR_RETURN(const std::string text,
                        CleanText("source", job.file_name, request.source()));
  SplitSource split = SplitAtIncludes(text);
  job.prefix = std::move(split.prefix);
  job.body = std::move(split.body);
  KILN_ASSIGN_OR_RETURN(job.libraries, libraries.Named(Items(request.libraries().begin(),
                                                             request.libraries().end())));
  return job;
}

absl::StatusOr<compiler::Job> JobFor(const Attempt& attempt, compiler::Job job,
                                     compiler::Compiler& compiler, const Libraries& libraries) {
  job.backend = attempt.backend;
  job.preamble = attempt.preamble;
  // With no such compiler, a bundle may still have the cubin.
  const compiler::Identity identity = compiler.Identify(job.backend).value_or(compiler::Identity());
  KILN_ASSIGN_OR_RETURN(job.toolkit_headers, libraries.At(identity.toolkit_headers));
  KILN_ASSIGN_OR_RETURN(job.system_headers, libraries.At(identity.system_headers));
  return job;
}

}  // namespace kiln::sources
