#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace kiln::tools {

using Row = std::vector<std::string>;

// Writes aligned columns to standard output. A column of numbers is aligned to the right.
void PrintTable(const Row& header, const std::vector<Row>& rows);

// Writes one name and its value a line to standard output.
void PrintFields(const std::vector<Row>& fields);

// Writes a line to standard error.
void Note(absl::string_view text);

// Shows control and format characters, and bytes that are not UTF-8, as escapes, so that others'
// text cannot drive the terminal.
std::string Printable(absl::string_view text);

// Returns one error of bounded length for several, with a line for each.
absl::Status JoinErrors(absl::StatusCode code, const std::vector<std::string>& errors);

// Drops case, spaces and punctuation, so that "Out dtype" and "out_dtype" are both "outdtype".
std::string Bare(absl::string_view name);

// Returns text such as "1.5 MiB".
std::string FormatBytes(int64_t bytes);

// Returns text such as "420 ms".
std::string FormatSeconds(double seconds);

// 0.0123 is "1.23%".
std::string FormatPercent(double fraction);

// Returns the local time, such as "2026-03-14 09:26".
std::string FormatDate(int64_t unix_seconds);

// Returns text such as "1 kernel" and "2 kernels".
std::string Count(int64_t count, absl::string_view noun);

}  // namespace kiln::tools
