if(NOT TARGET kiln_test_rpc)
  return()
endif()

add_executable(bench_hits hits.cc)
target_link_libraries(bench_hits PRIVATE kiln_test_rpc kiln_cache absl::flags_parse absl::synchronization)

add_executable(bench_plans plans.cc)
target_link_libraries(bench_plans PRIVATE kiln_test_rpc absl::flags_parse)

add_executable(soak soak.cc)
target_link_libraries(soak PRIVATE kiln_test_rpc absl::flags_parse absl::synchronization)
target_compile_definitions(soak PRIVATE NVRTC_LIBRARY="${CUDA_nvrtc_LIBRARY}")
add_test(NAME short_soak COMMAND soak --clients=16 --requests=3000 --kills=6 --restarts=1 --swaps=2 --stalls=1
                                      --noflat_memory)
