#include <gmock/gmock.h>

#include "tests/kernels/families.h"

namespace kiln::kernels {
namespace {

std::string Normalised(const std::string& text) {
  return MustParse(Key(text + " shape { n: 256 k: 512 }"))->request.key.ShortDebugString();
}

TEST(RequestTest, FillsInDefaults) {
  EXPECT_EQ(Normalised(""),
            R"(arch: "sm_90a" dtype: "fp8" shape { n: 256 k: 512 } layout: "nt" op: "gemm" )"
            R"(groups: 1 out_dtype: "bf16" sm_count: 132)");
}

TEST(RequestTest, SpellingsOfOneProblemAgree) {
  for (const char* text : {"arch: 'sm90'", "arch: '9.0'", "arch: ' SM_90A '", "dtype: 'FP8'",
                           "dtype: 'e4m3'", "dtype: 'float8_e4m3fn'", "layout: 'NT'"}) {
    EXPECT_EQ(Normalised(text), Normalised("")) << text;
  }
  EXPECT_EQ(Normalised("op: 'Grouped_Masked'"), Normalised("op: 'masked' group_layout: 'counts'"));
}

TEST(RequestTest, TheKeysFieldsAreShortFormsOfParameters) {
  const v1::RequestKey named =
      Key("op: 'contiguous' parameters: 'k=512, n=256,Group-Layout=psum,groups=4,zero_padding=1'");
  EXPECT_EQ(MustParse(named)->request.key.ShortDebugString(),
            Normalised("op: 'contiguous' group_layout: 'prefix-sum' groups: 4 zero_padding: true"));
}

TEST(RequestTest, ANormalisedKeyParsesToItself) {
  for (const Arch& arch : Archs()) {
    for (v1::RequestKey key : Families(arch)) {
      key.mutable_shape()->set_n(24);
      const v1::RequestKey once = MustParse(key)->request.key;
      EXPECT_EQ(MustParse(once)->request.key.DebugString(), once.DebugString());
    }
  }
}

TEST(RequestTest, ARefusalNamesTheFieldAndWhatIsValid) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"arch: 'sm_75' shape { n: 1 }", "arch \"sm_75\" is not supported: use sm_80,"},
      {"arch: 'sm_80' shape { n: 1 }", "sm_80 has no fp8 tensor cores"},
      {"dtype: 'fp4' shape { n: 1 }", "dtype \"fp4\" is not valid for gemm: use fp8, bf16"},
      {"layout: 'nn' shape { n: 1 }", "layout \"nn\" is not valid for fp8 gemm"},
      {"accumulate: true shape { n: 1 }", "only bf16 gemm can accumulate"},
      {"groups: 4 shape { n: 1 }", "gemm takes no \"groups\": its parameters are n, k, dtype,"},
      {"op: 'masked' groups: 5000 shape { n: 1 }", "groups must be from 1 to 4096, not 5000"},
      {"parameters: 'n=8,k'", "\"k\" is not NAME=VALUE"},
      {"parameters: 'n=eight'", "n must be a whole number, not \"eight\""},
      {"parameters: 'n=8' shape { n: 8 }", "\"n\" is set twice"},
      {"parameters: 'n=8,heads=2'", "gemm takes no \"heads\""},
      {"parameters: '" + std::string(2000, ' ') + "'", "longer than 1024 bytes"},
      {"op: 'moe'", "moe needs its parameter hidden"},
      {"op: 'moe' parameters: 'hiden=2048'", "moe takes no \"hiden\""},
      {"shape { m: -1 n: 1 }", "m must be from 0 to"},
      {"shape { n: 99999999999 }", "n must be from 1 to 16777216"},
      {"op: 'a\\n\"b' shape { n: 1 }", R"(op "a\n\"b" is not valid)"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(std::string(ParseProblem(Key(text)).status().message()),
                ::testing::HasSubstr(message));
  }
}

}  // namespace
}  // namespace kiln::kernels
