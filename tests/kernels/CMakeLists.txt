add_executable(kernels_test request_test.cc plan_test.cc estimate_test.cc raster_test.cc)
target_link_libraries(kernels_test PRIVATE
  kiln_registry kiln_client_parts kiln_fake_driver GTest::gmock_main)
add_test(NAME kernels_test COMMAND kernels_test)

add_executable(kernels_compile_test compile_test.cc)
target_link_libraries(kernels_compile_test PRIVATE
  kiln_registry kiln_compiler kiln_test_support GTest::gtest)
add_test(NAME kernels_compile_test COMMAND kernels_compile_test)

# Thousands of compiles, so not part of `make test`.
add_custom_target(check_spills
  COMMAND kernels_compile_test --gtest_also_run_disabled_tests --gtest_filter=*Spill*
  USES_TERMINAL)
