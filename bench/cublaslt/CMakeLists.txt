# Block scales of 1x128 and 128x128 came with CUDA 12.9.
if(TARGET CUDA::cublasLt AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.9)
  add_executable(cublaslt_bench cublaslt_bench.cc lt_gemm.cc)
  target_link_libraries(cublaslt_bench PRIVATE kiln_tools_support kiln_harness CUDA::cublasLt)
else()
  message(STATUS "Leaving out cublaslt_bench, which needs cuBLASLt 12.9 or later")
endif()
