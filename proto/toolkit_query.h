#pragma once

// How a client learns which toolkit a private daemon would use: it runs `kilnd FLAG DIRECTORY`,
// where the directory is for the compiler's own files. If there is a usable toolkit, the last line
// of the output is the prefix and a digest.
namespace kiln {

inline constexpr const char* kToolkitQueryFlag = "--identify-toolkit";
inline constexpr const char* kToolkitAnswerPrefix = "toolkit ";

}  // namespace kiln
