// The terms of the Hopper kernel's cost models.
#include <algorithm>
#include <array>

#include "kernels/families/gemm/sm90/estimate.h"
#include "kernels/families/gemm/sm90/sm90.h"

namespace kiln::kernels::gemm::sm90 {
namespace {

// A launch is a tiling at one M.
struct Launch : Estimate {
  Launch(const Matmul& matmul, const Tiling& c, const Work& work)
      : Estimate(matmul, c, work), c(c), work(work), grouped(!matmul.IsDense()) {}

  bool Multicasts() const { return MulticastPeers(c) > 1; }
  bool SharesWeights() const {
    return work.group_rows > c.tile_m;
  }  // Another row of tiles does too.
  bool FillsGpu() const { return crowding > 0.85; }
  double RowsInUse() const {  // This is a share of a tile's.
    return std::min(1.0, static_cast<double>(work.group_rows) / c.tile_m);
  }
  double Brevity() const { return std::max(0.0, 1 - main_loop / 8); }  // It is 0 from 8 us on.
  double RingRows() const { return std::min<double>(steps, c.stages) * stage_rows; }
  double Outputs() const { return 64 * c.warpgroups * RightRows(c) / 1e4; }  // One tile has these.
  double Staged() const { return c.store_passes > 0 ? Outputs() : 0; }
  double Direct() const { return c.store_passes == 0 && split == 1 ? Outputs() : 0; }

  const Tiling& c;
  const Work& work;
  bool grouped;
};

struct Feature {
  const char* name;
  double (*of)(const Launch&);
};

constexpr double If(bool condition, double value = 1) { return condition ? value : 0; }

constexpr auto kFeatures = std::to_array<Feature>({
    {"launch", [](const Launch&) { return 1.0; }},
    {"late_start", [](const Launch& x) { return If(!x.LeavesRoom()); }},
    {"one_wave", [](const Launch& x) { return If(x.waves == 1); }},
    // With few SMs to spare, a brief launch's successor starts too late for its prefetch to hide.
    {"late_prefetch",
     [](const Launch& x) { return If(!x.LeavesRoom(), x.Brevity() * x.prefetch); }},
    // Nor can any start early if large clusters take every place that holds one.
    {"no_spare_cluster",
     [](const Launch& x) { return If(x.cluster > 2 && x.waves == 1 && x.blocks == x.usable_sms); }},
    // A ring that holds all of K asks for every weight at once, prefetched or not.
    {"needless_prefetch", [](const Launch& x) { return If(x.steps <= x.c.stages, x.prefetch); }},
    {"first_stage", [](const Launch& x) { return x.stage_rows / 1900 / x.split; }},

    {"main_loop", [](const Launch& x) { return x.main_loop; }},
    // The busier the tensor cores, and the more SMs at work, the slower the clock.
    {"power", [](const Launch& x) { return x.tensor_cores * x.tensor_cores / x.main_loop; }},
    {"full_gpu", [](const Launch& x) { return std::pow(x.crowding, 4) * x.warpgroup; }},
    {"half_gpu", [](const Launch& x) { return If(x.LeavesRoom(), x.occupancy * x.gpc); }},
    // If only some of a successor's blocks start early, the rest lag behind them to the end.
    {"uneven_start",
     [](const Launch& x) {
       return If(!x.LeavesRoom(), std::clamp((1 - x.crowding) / 0.4, 0.0, 1.0) * x.memory);
     }},
    {"own_weights",
     [](const Launch& x) { return If(!x.SharesWeights(), x.steps * x.c.tile_n / 1900); }},
    {"shared_weights", [](const Launch& x) { return If(x.SharesWeights(), x.memory); }},
    // Weights that L2 keeps push out the rows of A.
    {"kept_weights",
     [](const Launch& x) { return If(x.keeps_weights, x.memory * x.tensor_cores / x.main_loop); }},
    {"warpgroups", [](const Launch& x) { return (x.c.warpgroups - 1) * x.steps / 100; }},

    {"multicast", [](const Launch& x) { return If(x.Multicasts(), x.stage_rows / 1900); }},
    {"multicast_a", [](const Launch& x) { return If(x.c.cluster_n > 1, x.tensor_cores); }},
    // Over several waves, multicast groups fall out of step with the others that read their rows.
    {"drifting_teams",
     [](const Launch& x) {
       return If(x.c.cluster_m > 1 && x.waves > 1 && !x.grouped, x.work.activation_bytes / 3.2e6);
     }},
    {"no_multicast", [](const Launch& x) { return If(!x.Multicasts(), x.gpc_weights); }},

    {"last_store", [](const Launch& x) { return x.Staged() * x.RowsInUse(); }},
    {"other_stores", [](const Launch& x) { return x.Staged() * (x.waves - 1); }},
    // A deep ring loads on while the stores hold up its consumers.
    {"output", [](const Launch& x) { return x.work.output_bytes / 1e6 / x.c.stages; }},
    {"brief_output",
     [](const Launch& x) { return x.Brevity() * x.work.output_bytes / 1e6 / x.c.stages; }},
    {"narrow_stores",
     [](const Launch& x) { return x.Staged() * x.waves * (64.0 / StoreBoxColumns(x.c) - 1); }},
    {"direct_stores", [](const Launch& x) { return x.Direct() * x.waves; }},

    {"split", [](const Launch& x) { return If(x.split > 1); }},
    {"split_ring", [](const Launch& x) { return If(x.split > 1, x.RingRows() / 1900); }},
    {"split_exchange", [](const Launch& x) { return If(x.split > 1, x.Outputs()); }},
    {"split_blocks", [](const Launch& x) { return (x.split - 1) * x.occupancy; }},
    // Tiles of such widths are measured to take longer to add their partial sums.
    {"split_uneven", [](const Launch& x) { return If(x.split > 1 && x.c.tile_n % 32 != 0); }},
    {"split_full_gpu", [](const Launch& x) { return If(x.split > 1 && x.FillsGpu()); }},
});

constexpr auto kNames = [] {
  std::array<const char*, kFeatures.size()> names{};
  std::transform(kFeatures.begin(), kFeatures.end(), names.begin(),
                 [](const Feature& feature) { return feature.name; });
  return names;
}();

bool Pointless(const Matmul& matmul, const Tiling& c, const Work& work) {
  const int cluster_rows = c.tile_m * c.cluster_m;
  if (cluster_rows > 64 && cluster_rows >= 2 * work.group_rows) return true;
  if (c.swap && work.group_rows > int64_t{2} * c.tile_m) return true;
  if (c.tile_m == 64 && c.cluster_m > 1 && c.cluster_m != CeilDiv(work.group_rows, 64)) return true;
  if (matmul.has_partial_sums) return false;  // Only a launch knows how many tiles there are.
  // Small tiles serve to fill the GPU, which these have done many times over.
  const int64_t sms = matmul.sm_count;
  if (c.tile_n < 64 && matmul.n >= 64 && work.tiles > 4 * sms) return true;
  if (c.tile_m == 64 && work.group_rows >= 512 && work.tiles > 8 * sms) return true;
  if (c.cluster_m > 2 && work.tiles > 3 * sms) return true;
  return c.max_split > 1 && work.tiles > ResidentTiles(matmul, c, c.max_split);
}

}  // namespace

std::span<const char* const> FeatureNames() { return kNames; }

std::vector<double> Features(const Matmul& matmul, const Tiling& tiling, int64_t m) {
  const Work work(matmul, tiling, m);
  if (Pointless(matmul, tiling, work)) return {};
  const Launch launch(matmul, tiling, work);
  std::vector<double> values;
  values.reserve(kFeatures.size());
  for (const Feature& feature : kFeatures) values.push_back(feature.of(launch));
  return values;
}

}  // namespace kiln::kernels::gemm::sm90
