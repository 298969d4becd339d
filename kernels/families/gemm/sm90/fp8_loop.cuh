// Tensor cores sum FP8 products with few bits, and each k-block has its own scales. So a block's
// product is *formed* apart, then scaled and *added* in fp32. The loops differ in how they keep the
// tensor cores busy meanwhile; each is the fastest measured for its tiles.
#pragma once

#include "kernels/device/pipeline/stage_reader.cuh"
#include "kernels/families/gemm/sm90/block_scales.cuh"

namespace kiln::hopper {

template <class C>
class Fp8Loop {
 public:
  using Sums = typename Geometry<C>::Sums;

  KILN_DEVICE Fp8Loop(StageReader<C>& stages, Sums& sums) : stages_(stages), sums_(sums) {}

  KILN_DEVICE void Run(int k_blocks) {
    if constexpr (C::kTwoProducts) {
      RunOverlapped(k_blocks);
    } else if constexpr (kParts > 1 || C::kWarpgroups == 1) {
      RunOneAhead(k_blocks);
    } else {
      RunInTurn(k_blocks);
    }
  }

 private:
  // The registers of the widest tiles hold the product of only half a k-block.
  static constexpr int kParts = Geometry<C>::kRightRows / C::kMmaN;
  static constexpr int kLastPart = kParts - 1;
  using Product = float[C::kMmaN / 2];

  struct KBlock {
    int stage;
    BlockScales<C> scales[kParts];
  };

  // A warpgroup adds while another multiplies.
  KILN_DEVICE void RunInTurn(int k_blocks) {
#pragma unroll 4
    do {
      const KBlock block = Await();
      Product product;
      Form(product, block, 0);
      Finish<0>(product);
      stages_.LookAhead();
      Retire(product, block);
    } while (--k_blocks > 0);
  }

  // Awaits the next k-block while the last product forms, so that nothing but the adds lies between
  // two batches. ptxas lets no other warp in during those adds, which only a second part makes up
  // for when warpgroups share the tensor cores.
  KILN_DEVICE void RunOneAhead(int k_blocks) {
    Product product;
    KBlock block = Await();
    Form(product, block, 0);
#pragma unroll 1
    while (true) {
#pragma unroll
      for (int part = 0; part < kLastPart; ++part) {
        Finish<0>(product);
        Add(product, block, part);
        Form(product, block, part + 1);
      }
      if (--k_blocks == 0) break;
      const KBlock last = block;
      block = Await();
      Finish<0>(product);
      Retire(product, last);
      Form(product, block, 0);
    }
    Finish<0>(product);
    Retire(product, block);
  }

  // With registers for two products, one is formed while the other is added.
  KILN_DEVICE void RunOverlapped(int k_blocks) {
    static_assert(kParts == 1);
    Product even, odd;
    KBlock pending = Await();
    Form(even, pending, 0);
    const auto form_and_add = [&](Product& next, Product& last) {
      const KBlock block = Await();
      Form(next, block, 0);
      Finish<1>(last);
      Retire(last, pending);
      pending = block;
    };
#pragma unroll 1
    for (; k_blocks > 2; k_blocks -= 2) {
      form_and_add(odd, even);
      form_and_add(even, odd);
    }
    if (k_blocks == 2) {
      form_and_add(odd, even);
      Finish<0>(odd);
      Retire(odd, pending);
    } else {
      Finish<0>(even);
      Retire(even, pending);
    }
  }

  // The scales are read at once: wgmma keeps shared memory so busy that a later read would stall.
  KILN_DEVICE KBlock Await() {
    KBlock block;
    block.stage = stages_.Await();
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      block.scales[part].Read(stages_.shared.scales[block.stage], stages_.row, part * C::kMmaN);
    }
    return block;
  }

  KILN_DEVICE void Form(Product& product, const KBlock& block, int part) {
    const auto left = stages_.Left(block.stage);
    const auto right = stages_.Right(block.stage, part * C::kMmaN);
    wgmma::Begin();
    C::MultiplyLine(product, left, right);
    wgmma::Commit();
  }

  template <int kLaterBatches>
  KILN_DEVICE static void Finish(Product& product) {
    wgmma::Wait<kLaterBatches>();
    wgmma::Pin(product);
  }

  KILN_DEVICE void Add(const Product& product, const KBlock& block, int part) {
    block.scales[part].AddScaled(product, &sums_.values[0][part * C::kMmaN / 2]);
  }

  // Ends a k-block with its last product.
  KILN_DEVICE void Retire(const Product& product, const KBlock& block) {
    stages_.Release(block.stage);
    Add(product, block, kLastPart);
  }

  StageReader<C>& stages_;
  Sums& sums_;
};

}  // namespace kiln::hopper
