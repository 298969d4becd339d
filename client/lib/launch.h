#pragma once

#include <array>

#include "client/lib/driver.h"

namespace kiln::client {

struct LaunchShape {
  using Dim3 = std::array<unsigned, 3>;

  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  Dim3 cluster = {1, 1, 1};
  unsigned shared_bytes = 0;
  bool pdl = false;
};

// cuLaunchKernelEx, with only the attributes that `shape` needs: older GPUs refuse the others.
inline Status LaunchFunction(const Driver& driver, CUfunction function, const LaunchShape& shape,
                             void* stream, void** parameters) {
  std::array<CUlaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (shape.cluster != LaunchShape::Dim3{1, 1, 1}) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {shape.cluster[0], shape.cluster[1], shape.cluster[2]};
  }
  if (shape.pdl) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  const CUlaunchConfig config = {
      .gridDimX = shape.grid[0],
      .gridDimY = shape.grid[1],
      .gridDimZ = shape.grid[2],
      .blockDimX = shape.block[0],
      .blockDimY = shape.block[1],
      .blockDimZ = shape.block[2],
      .sharedMemBytes = shape.shared_bytes,
      .hStream = static_cast<CUstream>(stream),
      .attrs = attributes.data(),
      .numAttrs = count,
  };
  const CUresult result = driver.cuLaunchKernelEx(&config, function, parameters, nullptr);
  if (result == CUDA_SUCCESS) return {};
  const auto show = [](LaunchShape::Dim3 size) {
    return Concat(size[0], "x", size[1], "x", size[2]);
  };
  return driver.Failure(result, Concat("cuLaunchKernelEx of grid ", show(shape.grid), ", cluster ",
                                       show(shape.cluster), ", block ", show(shape.block), " and ",
                                       shape.shared_bytes, " bytes of shared memory"));
}

}  // namespace kiln::client
