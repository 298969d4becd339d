// The kernels under the real compilers.
#include <gtest/gtest.h>

#include <atomic>
#include <map>
#include <thread>

#include "daemon/compiler/start.h"
#include "tests/kernels/families.h"
#include "tests/support/temp_dir.h"

namespace kiln::kernels {
namespace {

using compiler::Backend;

class KernelCompileTest : public ::testing::Test {
 protected:
  void Add(const Arch& arch, const KernelSource& source, Backend backend) {
    jobs_[absl::StrCat(arch.name, " ", source.label)] = {.backend = backend,
                                                         .arch = std::string(arch.name),
                                                         .prefix = source.prefix,
                                                         .body = source.body,
                                                         .headers = headers_,
                                                         .entry = source.entry};
  }

  // Families take turns at a decode and a prefill M, and at sizes that no tile divides.
  void AddOneOfEachFamily(const Arch& arch, Backend backend) {
    for (const v1::RequestKey& family : Families(arch)) {
      const Plan plan = DefaultPlan(Sized(family, /*ragged=*/jobs_.size() % 3 == 0)).value();
      Add(arch, plan.sources[plan.SegmentFor(jobs_.size() % 2 == 0 ? 16 : 4096).source], backend);
    }
  }

  static v1::RequestKey Sized(v1::RequestKey key, bool ragged) {
    key.mutable_shape()->set_n(key.op() == "hc-prenorm" ? 24 : ragged ? 4001 : 4096);
    key.mutable_shape()->set_k(ragged ? 7100 : 7168);
    return key;
  }

  void ExpectAllCompileCleanly() {
    ASSERT_FALSE(jobs_.empty());
    const auto compiler = compiler::StartCompiler({.directory = dir_ / "compiler"}).value();
    const std::vector<std::pair<std::string, compiler::Job>> jobs(jobs_.begin(), jobs_.end());
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> threads(compiler->workers());
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (size_t i = next++; i < jobs.size(); i = next++) {
          ExpectClean(jobs[i].first, compiler->Compile(jobs[i].second));
        }
      });
    }
    std::printf("%zu kernels\n", jobs.size());
  }

 private:
  static void ExpectClean(const std::string& name, const absl::StatusOr<compiler::Output>& output) {
    ASSERT_TRUE(output.ok()) << name << ": " << output.status();
    EXPECT_GT(output->registers, 0) << name;
    for (const auto& kernel : output->kernels) EXPECT_EQ(kernel.spill_bytes, 0) << name;
    // ptxas says so when it has to serialise wgmma or ignore setmaxnreg.
    EXPECT_EQ(output->log.find("Performance Loss"), std::string::npos) << name << output->log;
  }

  static std::shared_ptr<compiler::Headers> EmbeddedHeaders() {
    auto headers = std::make_shared<compiler::Headers>();
    for (const Header& header : DeviceHeaders()) headers->emplace(header.name, header.content);
    return headers;
  }

  testing::TempDir dir_;
  std::shared_ptr<compiler::Headers> headers_ = EmbeddedHeaders();
  std::map<std::string, compiler::Job> jobs_;
};

TEST_F(KernelCompileTest, EveryFamilyForEveryArchUnderNvrtc) {
  for (const Arch& arch : Archs()) AddOneOfEachFamily(arch, Backend::kNvrtc);
  ExpectAllCompileCleanly();
}

TEST_F(KernelCompileTest, EveryFamilyWithoutThePch) {
  AddOneOfEachFamily(*ParseArch("sm_90a").value(), Backend::kNvrtcNoPch);
  ExpectAllCompileCleanly();
}

TEST_F(KernelCompileTest, EveryFamilyOnBothPathsUnderNvcc) {
  AddOneOfEachFamily(*ParseArch("sm_90a").value(), Backend::kNvcc);
  AddOneOfEachFamily(*ParseArch("sm_120").value(), Backend::kNvcc);
  ExpectAllCompileCleanly();
}

TEST_F(KernelCompileTest, TheFamiliesOfSparseAttention) {
  const Arch& hopper = *ParseArch("sm_90a").value();
  for (const char* text :
       {"op: 'mqa-logits'", "op: 'mqa-logits' parameters: 'heads=32,head_dim=32,out_dtype=bf16'",
        "op: 'paged-mqa-logits' parameters: 'next_n=2'",
        "op: 'paged-mqa-logits' parameters: 'next_n=4,page_size=32,head_dim=64'",
        "op: 'batched' groups: 8 shape { n: 1024 k: 4096 }",
        "op: 'batched' groups: 3 shape { n: 1001 k: 700 } force_tile: 'mma'"}) {
    Add(hopper, DefaultPlan(Key(text))->sources.front(), Backend::kNvrtc);
  }
  ExpectAllCompileCleanly();
}

TEST_F(KernelCompileTest, EachFormOfAWholeLayer) {
  const Arch& hopper = *ParseArch("sm_90a").value();
  const auto add = [&](absl::string_view op, absl::string_view parameters, absl::string_view tile) {
    const v1::RequestKey key =
        Key(absl::StrCat("op: '", op, "' parameters: '", parameters, "' force_tile: '", tile, "'"));
    Add(hopper, DefaultPlan(key)->sources.front(), Backend::kNvrtc);
  };
  add("linear", "n=1001,k=4096,bias=1", "8x64x128");
  add("linear", "n=1001,k=4096,bias=1", "128x224x128");
  add("linear", "n=512,k=4096,gated=1,out_dtype=fp8,scales=ue8m0", "32x128x128");
  add("linear", "n=512,k=4096,gated=1", "128x256x128");
  for (const char* tile : {"pairs", "sorted-32x128x128", "sorted-64x256x128", "sorted-128x256x128"})
    add("moe", "hidden=2048,width=768,experts=128,top_k=8", tile);
  ExpectAllCompileCleanly();
}

// A calibration may make a plan choose any candidate. Ragged sizes need the most registers.
class SpillTest : public KernelCompileTest, public ::testing::WithParamInterface<Arch> {};

TEST_P(SpillTest, DISABLED_NoCandidateSpills) {
  for (const v1::RequestKey& family : Families(GetParam())) {
    const auto problem = MustParse(Sized(family, /*ragged=*/true));
    for (const auto& candidate : problem->Candidates()) {
      Add(GetParam(), candidate->Source(), Backend::kNvrtc);
    }
  }
  ExpectAllCompileCleanly();
}

INSTANTIATE_TEST_SUITE_P(, SpillTest, ::testing::ValuesIn(Archs().begin(), Archs().end()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace kiln::kernels

int main(int argc, char** argv) {
  kiln::compiler::RunWorkerIfAsked(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
