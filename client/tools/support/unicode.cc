#include "client/tools/support/unicode.h"

#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/uniset.h>
#include <unicode/unistr.h>

#include <new>

#include "absl/strings/str_replace.h"

namespace kiln::tools {

std::string DecodeText(absl::string_view bytes) {
  const auto size = static_cast<int32_t>(bytes.size());
  UErrorCode error = U_ZERO_ERROR;
  std::string text;
  icu::UnicodeString(bytes.data(), size,
                     ucnv_detectUnicodeSignature(bytes.data(), size, nullptr, &error))
      .toUTF8String(text);
  absl::StrReplaceAll({{"\x1a", ""}, {"\u200b", ""}, {"\ufeff", ""}}, &text);
  return absl::StrReplaceAll(text, {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
}

std::string FoldWidth(absl::string_view text) {
  UErrorCode error = U_ZERO_ERROR;
  // All of NFKC would also turn a power or a footnote mark into one more digit.
  static const icu::UnicodeSet kFolded(u"[[:Decomposition_Type=Wide:][:Space_Separator:]]", error);
  const icu::Normalizer2* nfkc = icu::Normalizer2::getNFKCInstance(error);
  // ICU's tables are linked in, so only memory can be lacking.
  if (nfkc == nullptr) throw std::bad_alloc();
  icu::UnicodeString folded;
  icu::FilteredNormalizer2(*nfkc, kFolded)
      .normalize(icu::UnicodeString::fromUTF8(text), folded, error);
  std::string utf8;
  return folded.toUTF8String(utf8);
}

}  // namespace kiln::tools
