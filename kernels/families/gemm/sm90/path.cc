#include "kernels/families/gemm/sm90/path.h"

namespace kiln::kernels {

const PathTraits& WgmmaPath() {
  static const PathTraits kTraits = {"wgmma",       wgmma::Candidates,     wgmma::Source,
                                     wgmma::Recipe, wgmma::FeatureNames(), wgmma::Features};
  return kTraits;
}

}  // namespace kiln::kernels
