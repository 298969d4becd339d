#include "kernels/core/problem.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"

namespace kiln::kernels {
namespace {

constexpr int kKiB = 1024;
constexpr auto kArchs = std::to_array<Arch>({
    {"sm_80", 80, 163 * kKiB, "A100", 108},
    {"sm_86", 86, 99 * kKiB, "A40", 84},
    {"sm_89", 89, 99 * kKiB, "L40S", 142},
    {"sm_90a", 90, 227 * kKiB, "H100 SXM", 132},
    {"sm_100", 100, 227 * kKiB, "B200", 148},
    {"sm_103", 103, 227 * kKiB, "B300", 148},
    {"sm_120", 120, 99 * kKiB, "RTX PRO 6000", 188},
    {"sm_121", 121, 99 * kKiB, "GB10", 48},
});
constexpr int kFirstFp8Capability = 89;

// A value's first spelling is its canonical one.
template <class T>
struct Spelling {
  absl::string_view text;
  T value;
};

constexpr auto kOps = std::to_array<Spelling<Op>>({
    {"gemm", Op::kGemm},
    {"dense", Op::kGemm},
    {"grouped-contiguous", Op::kGroupedContiguous},
    {"contiguous", Op::kGroupedContiguous},
    {"grouped-masked", Op::kGroupedMasked},
    {"masked", Op::kGroupedMasked},
    {"grouped-stacked", Op::kGroupedStacked},
    {"stacked", Op::kGroupedStacked},
    {"hc-prenorm", Op::kHcPrenorm},
});

constexpr auto kDtypes = std::to_array<Spelling<Dtype>>({
    {"fp8", Dtype::kFp8},
    {"e4m3", Dtype::kFp8},
    {"fp8-e4m3", Dtype::kFp8},
    {"float8-e4m3fn", Dtype::kFp8},
    {"bf16", Dtype::kBf16},
    {"bfloat16", Dtype::kBf16},
    {"tf32", Dtype::kTf32},
    {"fp32", Dtype::kFp32},
    {"f32", Dtype::kFp32},
    {"float32", Dtype::kFp32},
});

constexpr auto kGroupLayouts = std::to_array<Spelling<GroupLayout>>({
    {"", GroupLayout::kNone},
    {"index", GroupLayout::kIndex},
    {"prefix-sum", GroupLayout::kPrefixSum},
    {"psum", GroupLayout::kPrefixSum},
    {"counts", GroupLayout::kCounts},
    {"sizes", GroupLayout::kSizes},
    {"offsets", GroupLayout::kOffsets},
});

enum class Layout { kNt, kNn, kTn, kTt };
constexpr auto kLayouts = std::to_array<Spelling<Layout>>(
    {{"nt", Layout::kNt}, {"nn", Layout::kNn}, {"tn", Layout::kTn}, {"tt", Layout::kTt}});

template <class T, size_t N>
std::string Spell(const std::array<Spelling<T>, N>& spellings, T value) {
  return std::string(std::find_if(spellings.begin(), spellings.end(), [&](const auto& spelling) {
                       return spelling.value == value;
                     })->text);
}

// Parses one of the `allowed` values, the first of which is the default.
template <class T, size_t N>
absl::StatusOr<T> Choose(absl::string_view field, absl::string_view text,
                         const std::array<Spelling<T>, N>& spellings, const std::vector<T>& allowed,
                         absl::string_view context = "") {
  const std::string plain =
      absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)), {{"_", "-"}});
  if (plain.empty()) return allowed.front();
  std::vector<std::string> valid;
  for (const T value : allowed) {
    for (const Spelling<T>& spelling : spellings) {
      if (spelling.value == value && spelling.text == plain) return value;
    }
    const std::string name = Spell(spellings, value);
    valid.push_back(name.empty() ? "none" : name);
  }
  return absl::InvalidArgumentError(absl::StrCat(field, " ", Quote(text), " is not valid",
                                                 context.empty() ? "" : " for ", context, ": use ",
                                                 absl::StrJoin(valid, ", ")));
}

absl::Status CheckRange(absl::string_view field, int64_t value, int64_t low, int64_t high) {
  if (value >= low && value <= high) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, " must be from ", low, " to ", high, ", not ", value));
}

// What each operation takes; the first of each list is its default.
struct Choices {
  std::vector<Dtype> dtypes;
  std::vector<GroupLayout> group_layouts;
};

Choices ChoicesFor(Op op) {
  using enum Dtype;
  using enum GroupLayout;
  switch (op) {
    case Op::kGemm:
      return {{kFp8, kBf16}, {kNone}};
    case Op::kGroupedContiguous:
      return {{kFp8, kBf16}, {kIndex, kPrefixSum}};
    case Op::kGroupedMasked:
      return {{kFp8, kBf16}, {kCounts}};
    case Op::kGroupedStacked:
      return {{kBf16, kFp8}, {kSizes, kOffsets}};
    case Op::kHcPrenorm:
      break;
  }
  return {{kTf32}, {kNone}};
}

absl::Status ParseForms(const v1::RequestKey& key, Problem& problem) {
  using enum Layout;
  KILN_ASSIGN_OR_RETURN(problem.op, Choose("op", key.op(), kOps,
                                           {Op::kGemm, Op::kGroupedContiguous, Op::kGroupedMasked,
                                            Op::kGroupedStacked, Op::kHcPrenorm}));
  const std::string op = Spell(kOps, problem.op);
  const Choices choices = ChoicesFor(problem.op);
  KILN_ASSIGN_OR_RETURN(problem.dtype, Choose("dtype", key.dtype(), kDtypes, choices.dtypes, op));
  KILN_ASSIGN_OR_RETURN(problem.group_layout, Choose("group_layout", key.group_layout(),
                                                     kGroupLayouts, choices.group_layouts, op));

  const std::string family = absl::StrCat(Spell(kDtypes, problem.dtype), " ", op);
  const bool dense_bf16 = problem.op == Op::kGemm && problem.dtype == Dtype::kBf16;
  std::vector<Dtype> outputs = {problem.op == Op::kHcPrenorm ? Dtype::kFp32 : Dtype::kBf16};
  if (dense_bf16) outputs.push_back(Dtype::kFp32);
  KILN_ASSIGN_OR_RETURN(problem.out_dtype,
                        Choose("out_dtype", key.out_dtype(), kDtypes, outputs, family));

  // Tensor cores transpose only 16-bit operands.
  std::vector<Layout> layouts = {kNt};
  if (problem.dtype == Dtype::kBf16) layouts.push_back(kNn);
  if (dense_bf16) layouts.insert(layouts.end(), {kTn, kTt});
  KILN_ASSIGN_OR_RETURN(const Layout layout,
                        Choose("layout", key.layout(), kLayouts, layouts,
                               absl::StrCat(family, " (nt: a and b are contiguous in K)")));
  problem.a_k_major = layout == kNt || layout == kNn;
  problem.b_k_major = layout == kNt || layout == kTt;

  problem.accumulate = key.accumulate();
  if (problem.accumulate && !dense_bf16) {
    return absl::InvalidArgumentError(
        absl::StrCat("only bf16 gemm can accumulate into c; ", family, " cannot"));
  }
  problem.zero_padding = key.zero_padding();
  if (problem.zero_padding && problem.op != Op::kGroupedContiguous) {
    return absl::InvalidArgumentError(
        absl::StrCat("only grouped-contiguous has padding to zero; ", op, " has none"));
  }
  return absl::OkStatus();
}

absl::Status ParseSizes(const v1::RequestKey& key, Problem& problem) {
  problem.n = key.shape().n();
  problem.k = key.shape().k();
  problem.groups = key.groups() == 0 ? 1 : key.groups();
  problem.sm_count = key.sm_count() == 0 ? problem.arch->usual_sm_count : key.sm_count();
  KILN_RETURN_IF_ERROR(CheckRange("m", key.shape().m(), 0, kMaxM));
  KILN_RETURN_IF_ERROR(CheckRange("n", problem.n, 1, kMaxN));
  KILN_RETURN_IF_ERROR(CheckRange("k", problem.k, 0, kMaxK));
  KILN_RETURN_IF_ERROR(CheckRange("groups", problem.groups, 1, kMaxGroups));
  if (problem.group_layout == GroupLayout::kNone && problem.groups != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(Spell(kOps, problem.op), " takes no groups, but groups is ", problem.groups));
  }
  return CheckRange("sm_count", problem.sm_count, 1, kMaxSmCount);
}

std::string LayoutName(const Problem& problem) {
  return {problem.a_k_major ? 'n' : 't', problem.b_k_major ? 't' : 'n'};
}

}  // namespace

std::string Quote(absl::string_view text) {
  constexpr size_t kShown = 64;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kShown)),
                      text.size() > kShown ? "...\"" : "\"");
}

std::span<const Arch> Archs() { return kArchs; }

absl::StatusOr<const Arch*> ParseArch(absl::string_view spelling) {
  const std::string plain =
      absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(spelling)),
                          {{"_", ""}, {"-", ""}, {".", ""}});
  absl::string_view digits = plain.empty() ? "90" : absl::StripPrefix(plain, "sm");
  if (!absl::ConsumeSuffix(&digits, "a")) absl::ConsumeSuffix(&digits, "f");
  std::vector<absl::string_view> names;
  for (const Arch& arch : kArchs) {
    if (digits == absl::StrCat(arch.capability)) return &arch;
    names.push_back(arch.name);
  }
  const bool names_a_gpu =
      !digits.empty() && std::all_of(digits.begin(), digits.end(), absl::ascii_isdigit);
  return absl::Status(
      names_a_gpu ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInvalidArgument,
      absl::StrCat("arch ", Quote(spelling), " is not supported: use ",
                   absl::StrJoin(names, ", ")));
}

absl::StatusOr<Problem> ParseProblem(const v1::RequestKey& key) {
  Problem problem;
  KILN_ASSIGN_OR_RETURN(problem.arch, ParseArch(key.arch()));
  KILN_RETURN_IF_ERROR(ParseForms(key, problem));
  KILN_RETURN_IF_ERROR(ParseSizes(key, problem));
  if (problem.dtype == Dtype::kFp8 && problem.arch->capability < kFirstFp8Capability) {
    return absl::UnimplementedError(absl::StrCat(
        "arch ", problem.arch->name, " has no fp8 tensor cores: use bf16, or sm_89 or later"));
  }
  problem.batch_invariant = key.batch_invariant();
  problem.force_tile = absl::AsciiStrToLower(absl::StripAsciiWhitespace(key.force_tile()));
  return problem;
}

v1::RequestKey ToKey(const Problem& problem) {
  v1::RequestKey key;
  key.set_arch(std::string(problem.arch->name));
  key.set_dtype(Spell(kDtypes, problem.dtype));
  key.mutable_shape()->set_n(problem.n);
  key.mutable_shape()->set_k(problem.k);
  key.set_layout(LayoutName(problem));
  key.set_op(Spell(kOps, problem.op));
  key.set_groups(problem.groups);
  key.set_group_layout(Spell(kGroupLayouts, problem.group_layout));
  key.set_out_dtype(Spell(kDtypes, problem.out_dtype));
  key.set_accumulate(problem.accumulate);
  key.set_batch_invariant(problem.batch_invariant);
  key.set_zero_padding(problem.zero_padding);
  key.set_sm_count(problem.sm_count);
  key.set_force_tile(problem.force_tile);
  return key;
}

std::string Describe(const Problem& problem) {
  std::string text = Spell(kOps, problem.op);
  if (problem.group_layout != GroupLayout::kNone) {
    absl::StrAppend(&text, "(", Spell(kGroupLayouts, problem.group_layout), ")");
  }
  absl::StrAppend(&text, " ", Spell(kDtypes, problem.dtype), " ", LayoutName(problem),
                  " n=", problem.n, " k=", problem.k);
  if (problem.op == Op::kGemm && problem.out_dtype == Dtype::kFp32) text += " to fp32";
  if (problem.accumulate) text += " +c";
  return text;
}

}  // namespace kiln::kernels
