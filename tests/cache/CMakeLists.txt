file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
find_package(rapidcheck REQUIRED)
add_executable(cache_test ${sources} failing_vfs.cc)
target_link_libraries(cache_test PRIVATE kiln_cache kiln_test_support PkgConfig::sqlite rapidcheck
                                         GTest::gmock GTest::gtest_main)
target_compile_definitions(cache_test PRIVATE
  RELEASED_STORE="${PROJECT_SOURCE_DIR}/tests/e2e/fixtures/0.1/store.db")
gtest_discover_tests(cache_test DISCOVERY_MODE PRE_TEST)
kiln_sanitize(cache_test address thread)

kiln_add_fuzzer(bundle_fuzzer LIBRARIES kiln_cache CORPUS corpus)
