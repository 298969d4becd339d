// Tensor cores sum FP8 products with few bits, and each k-block has its own scales. So a block's
// product is formed apart, then *promoted*: scaled, and added in fp32. The loops differ in how they
// keep the tensor cores busy meanwhile; each is the fastest measured for its tiles.
#pragma once

#include "kernels/families/gemm/sm90/block_scales.cuh"
#include "kernels/families/gemm/sm90/boxes.cuh"

namespace kiln::gemm::sm90 {

template <class C>
class Fp8Loop {
 public:
  using Sums = Accumulators<1, kRightRows<C>>;

  KILN_DEVICE static void Run(const auto& /*args*/, WorkTile tile, StageReader<C>& stages,
                              Sums& sums) {
    Fp8Loop loop(stages, sums);
    if constexpr (C::kTwoProducts) {
      loop.RunOverlapped(tile.k_blocks);
    } else if constexpr (kParts > 1 || C::kWarpgroups == 1) {
      loop.RunOneAhead(tile.k_blocks);
    } else {
      loop.RunInTurn(tile.k_blocks);
    }
  }

 private:
  // The registers of the widest tiles hold the product of only half a k-block.
  static constexpr int kParts = kRightRows<C> / C::kMmaN;
  static constexpr int kLastPart = kParts - 1;
  using Product = float[C::kMmaN / 2];

  struct KBlock {
    int stage;
    BlockScales<C> scales[kParts];
  };

  KILN_DEVICE Fp8Loop(StageReader<C>& stages, Sums& sums) : stages_(stages), sums_(sums) {}

  // One warpgroup promotes while another multiplies.
  KILN_DEVICE void RunInTurn(int k_blocks) {
#pragma unroll 4
    do {
      const KBlock block = Await();
      Product product;
      Issue(product, block, 0);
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
    Issue(product, block, 0);
#pragma unroll 1
    while (true) {
#pragma unroll
      for (int part = 0; part < kLastPart; ++part) {
        Finish<0>(product);
        Promote(product, block, part);
        Issue(product, block, part + 1);
      }
      if (--k_blocks == 0) break;
      const KBlock last = block;
      block = Await();
      Finish<0>(product);
      Retire(product, last);
      Issue(product, block, 0);
    }
    Finish<0>(product);
    Retire(product, block);
  }

  // With registers for two products, one is formed while the other is promoted.
  KILN_DEVICE void RunOverlapped(int k_blocks) {
    static_assert(kParts == 1);
    Product even, odd;
    KBlock pending = Await();
    Issue(even, pending, 0);
    const auto issue_and_promote = [&](Product& next, Product& last) {
      const KBlock block = Await();
      Issue(next, block, 0);
      Finish<1>(last);
      Retire(last, pending);
      pending = block;
    };
#pragma unroll 1
    for (; k_blocks > 2; k_blocks -= 2) {
      issue_and_promote(odd, even);
      issue_and_promote(even, odd);
    }
    if (k_blocks == 2) {
      issue_and_promote(odd, even);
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
      block.scales[part].Read(stages_.shared.extras[block.stage], stages_.row, part * C::kMmaN);
    }
    return block;
  }

  KILN_DEVICE void Issue(Product& product, const KBlock& block, int part) {
    const auto left = stages_.Left(block.stage);
    const auto right = stages_.Right(block.stage, part * C::kMmaN);
    wgmma::Begin();
    C::Multiply(product, left, right);
    wgmma::Commit();
  }

  template <int kLaterBatches>
  KILN_DEVICE static void Finish(Product& product) {
    wgmma::Wait<kLaterBatches>();
    wgmma::Pin(product);
  }

  KILN_DEVICE void Promote(const Product& product, const KBlock& block, int part) {
    block.scales[part].AddScaled(product, &sums_.values[0][part * C::kMmaN / 2]);
  }

  // Ends a k-block with its last product.
  KILN_DEVICE void Retire(const Product& product, const KBlock& block) {
    stages_.Release(block.stage);
    Promote(product, block, kLastPart);
  }

  StageReader<C>& stages_;
  Sums& sums_;
};

}  // namespace kiln::gemm::sm90
