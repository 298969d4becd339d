#include "client/tools/support/shapes_file.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "client/tools/support/text.h"
#include "tests/cli/registered_families.h"

namespace kiln::tools {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

absl::StatusOr<RequestList> Parse(absl::string_view name, absl::string_view bytes) {
  return ParseShapesFile(name, bytes, testing::RegisteredFamilies(), {});
}

std::string Spell(const Request& request) {
  return absl::StrCat(FormatRange(request.m), "x", request.key.shape().n(), "x",
                      request.key.shape().k());
}

// Returns the rows in one canonical spelling, or the error.
std::string Read(absl::string_view bytes) {
  const absl::StatusOr<RequestList> file = Parse("f.csv", bytes);
  if (!file.ok()) return std::string{file.status().message()};
  std::string text;
  for (const Request& row : file->requests)
    absl::StrAppend(&text, Spell(row), " ", row.key.dtype(), ";");
  return text;
}

std::string Utf16(std::u16string_view text, bool little_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    const auto low = static_cast<char>(unit & 0xff);
    const auto high = static_cast<char>(unit >> 8);
    bytes += little_endian ? std::string{low, high} : std::string{high, low};
  }
  return bytes;
}

TEST(ShapesFile, ReadsAsPeopleSaveIt) {
  const std::string clean = "m,n,k,dtype\n1..8192,4096,7168,fp8\n64,512,256,\n";
  const std::u16string wide =
      u"\ufeffm,n,k,dtype,\u5c42\r\n1..8192,\uff14\uff10\uff19\uff16,7168,fp8,\u4e2c\r\n64,512,"
      u"256\r\n";
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): the formatter splits long files.
  const std::vector<std::string> files = {
      clean,
      "```csv\n" + clean + "```\n",
      "# " + clean,
      "#,m,n,k,dtype\n1,1..8192,\uff14\uff10\uff19\uff16,7168,\uff46\uff50\uff18\n2\uff0c64,512,"
      "256\n",
      Utf16(wide, true),
      Utf16(wide, false),
      "Gr\xf6\xdf"
      "e,m,n,k,dtype\ncaf\xe9,1..8192,4096,7168,fp8\n\xe9,64,512,256\n",
      "m,n,k,dtype,note\n1..8192,4096,7168,fp8,a 5\" disk\n64,512,256,,\"see # 3\" # a, \"b\n",
      "layer,m,n,k,dtype\nq,1..8192,4096,7168,fp8\nk,64,512,256\nTotal,64,4608,7424\n",
      "\xef\xbb\xbfm,n,k,dtype\r\n1..8192,4096,7168,fp8\r\n64,512,256",
      "m,n,k,dtype\r1..8192,4096,7168,fp8\r64,512,256\r",
      "sep=;\nm;n;k;dtype\n1..8192;4.096;7168,0;fp8\n64;512;256;\n",
      "K\tDType\t M \tN\n7168\tfp8\t1-8192\t4 096\n256\t\t64\t512\n",
      "m   n     k    dtype\n1..8192 4096  7168 fp8\n  64  512   256\n",
      "| m | n | k | dtype |\n|---|---|---|---|\n| 1..8192 | 4096 | 7168 | fp8 |\n| 64 | 512 | 256 "
      "| |\n",
      "Our shapes,,,\n,,,\n\nm,n,k,dtype,,\n1..8192,4096,7168,fp8,,\n,,,\n64,512,256\n\n",
      "# m,k,n\nm,n,k,dtype\n#1,2,3\n1..8192,4096,7168,fp8 # it's \"big\n\"# a, b\"\n64,512,256\n",
      "\"m\",\"n\",\"k\",\"dtype\"\n\"1 .. "
      "8,192\",\"4,096\",7.168E+03,\"fp8\"\n64.0,=\"512\",256,\"\"\n",
      "note,m,n,k,dtype\n\"two\nlines, \"\"quoted\"\"\",1\u20268192,4096,7168,fp8\nlayer "
      "#3,64,512,256\n",
      "m,n,k,dtype\n1..8192,4096,7168,fp8\nk,n,m\n256,512,64\n",
  };
  // NOLINTEND(bugprone-suspicious-missing-comma)
  for (const std::string& file : files) {
    EXPECT_EQ(Read(file), "1..8192x4096x7168 fp8;64x512x256 ;") << file;
  }
}

TEST(ShapesFile, NamesEveryBadRowByLineAndCause) {
  EXPECT_THAT(
      Read("title\nm,n,k\n1,2,3\n\n1,two,3\n1,2\n9..1,2,3\n-1,2,3\n1,4,096,3\n1,2.5,3\n1,2,1e99\n"),
      AllOf(HasSubstr("f.csv, line 5: n is \"two\", which is not a whole number"),
            HasSubstr("line 6: k is missing"),
            HasSubstr("line 7: m is \"9..1\", which ends before"), HasSubstr("line 8: m is \"-1\""),
            HasSubstr("line 9: the row has 4 cells"), HasSubstr("line 10: n is \"2.5\""),
            HasSubstr("line 11: k is \"1e99\", which is too large")));
}

TEST(ShapesFile, RefusesRatherThanGuesses) {
  EXPECT_THAT(Read("m;n;k\n4.000;128;128\n"), HasSubstr("could be 4 or 4000"));
  EXPECT_THAT(Read("m,n,k,K\n1,2,3,4\n"), HasSubstr("line 1: two columns are named k"));
  EXPECT_THAT(Read("m,n,k,note\n1,2,3,\"oops\n4,5,6\n"), HasSubstr("line 2: a quote opens"));
  EXPECT_THAT(Read("note,m,n,k\n\"big\" one,1,2,3\n\"small\",4,5,6\n"),
              HasSubstr("line 2: a quote opens"));
  EXPECT_THAT(Read("m,n,k\n1,2\u00b9\u2070,3\n"), HasSubstr("not a whole number"));
  EXPECT_THAT(Read("m,n,k\n#REF!,2,3\n4,5,6\n"), HasSubstr("line 2: m is \"#REF!\""));
  // A crash can leave zeros in place of the middle of a file.
  EXPECT_THAT(Read("m,n,k\n1,40" + std::string(9, '\0') + "96,3\n"), HasSubstr("line 2: n is"));
  EXPECT_THAT(Read(Utf16(u"m,n,k\n1,2,3\n", true)), HasSubstr("in UTF-8"));
  EXPECT_THAT(Read("1,2,3\n"), HasSubstr("no header row"));
  EXPECT_THAT(Read(""), HasSubstr("no header row"));
  EXPECT_THAT(Read("m,n,k\n"), HasSubstr("no shapes"));
  EXPECT_THAT(Read(std::string("PK\3\4\0\0", 6)), HasSubstr("not a text file"));
}

TEST(ShapesFile, NamesAllIgnoredColumnsInOneNote) {
  EXPECT_THAT(Parse("f", "m,n,k,dtpye,us\n1,2,3,bf16\nus,m,n,k,GB/s\n9,1,2,3\n")->notes,
              ElementsAre(HasSubstr(R"(columns "dtpye", "us", "GB/s";)")));
}

TEST(ShapesFile, EveryParameterIsAColumn) {
  EXPECT_TRUE(Parse("f", "m,n,k,Zero padding\n1,2,3,TRUE\n")->requests.at(0).key.zero_padding());
  EXPECT_THAT(Read("m,n,k,accumulate\n1,2,3,2\n"), HasSubstr("line 2: accumulate is \"2\""));
  EXPECT_THAT(Parse("f", "m,n,k,\u5c42\n1,2,3\n")->notes,
              ElementsAre(AllOf(HasSubstr("\"\u5c42\""), HasSubstr("zero_padding"))));
}

TEST(ShapesFile, NamesAShapeAboveTheHeader) {
  EXPECT_THAT(Parse("f", "Title\n1,2,3\nm,n,k\n4,5,6\n")->notes,
              ElementsAre("f, line 2: ignoring the shapes above the header"));
}

TEST(ShapesFile, ReadsPyTorchsDtypesAndTheOutputType) {
  for (const char* heading : {"out_dtype", "outdtype", "Output type"}) {
    const auto file =
        Parse("f", absl::StrCat("m,n,k,dtype,", heading, "\n1,2,3,Torch.BFloat16,torch.float32\n"));
    const v1::RequestKey key = file->requests.at(0).key;
    EXPECT_EQ(key.dtype(), "bfloat16");
    EXPECT_EQ(key.out_dtype(), "float32") << heading;
  }
}

TEST(ShapesFile, OperationIsTheOpOnlyIfItNamesOne) {
  const auto op = [](absl::string_view text) { return Parse("f", text)->requests.at(0).key.op(); };
  EXPECT_EQ(op("Operation,m,n,k\nGrouped_Masked,1,2,3\n"), "Grouped_Masked");
  EXPECT_EQ(op("Operation,m,n,k\nsm90_gemm_128x128,1,2,3\n"), "");
  EXPECT_EQ(op("Operation,m,n,k\ndense,1,2,3\nqkv,1,2,3\n"), "");
  EXPECT_EQ(op("Operation,m,n,k\ndense,1,2,3\n,1,2,3\n"), "dense");
  EXPECT_EQ(op("Operation,m,n,k\ngem,1,2,3\nmasked,1,2,3\n"), "gem");
  EXPECT_EQ(op("Operation,op,m,n,k\ngemm,masked,1,2,3\n"), "masked");
}

TEST(ShapesFile, BoundsRowsAndErrors) {
  std::string bad = "m,n,k\n";
  for (int i = 0; i < 50; ++i) bad += "x,1,1\n";
  EXPECT_THAT(Read(bad), HasSubstr("and 40 more"));
  for (size_t i = 0; i < kMaxShapes; ++i) bad += "1,1,1\n";
  EXPECT_THAT(Read(bad), HasSubstr("more rows than the limit"));
}

TEST(Printable, EscapesWhatCouldDriveATerminal) {
  EXPECT_EQ(Printable("\u5c42 \x1b \u009b \u2028 \xff"),
            "\u5c42 \\x1b \\xc2\\x9b \\xe2\\x80\\xa8 \\xff");
}

TEST(Dimensions, ReadsShapes) {
  const Families families = testing::RegisteredFamilies();
  for (const char* text :
       {"64x4096x7168", "64X4096X7168", "64,4096,7168", "64 \u00d7 4096 \u00d7 7168"}) {
    EXPECT_EQ(Spell(ParseShape(text, families, {}).value_or(Request())), "64x4096x7168") << text;
  }
  for (const char* text : {"", "64x4096", "1x2x3x4", "1x-2x3", "1x2..3x4"}) {
    EXPECT_FALSE(ParseShape(text, families, {}).ok()) << text;
  }
}

TEST(Dimensions, ReadsByteSizes) {
  EXPECT_EQ(*ParseByteSize("4096"), 4096);
  EXPECT_EQ(*ParseByteSize("500M"), 500 << 20);
  EXPECT_EQ(*ParseByteSize("1.5 GiB"), 3 << 29);
  for (const char* text : {"", "G", "-1", "nan", "1X", "1e30"})
    EXPECT_FALSE(ParseByteSize(text).ok()) << text;
}

}  // namespace
}  // namespace kiln::tools
