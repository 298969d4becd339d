# A client in a process of its own, for tests that need many processes or another user.
add_executable(e2e_client client.cc)
target_link_libraries(e2e_client PRIVATE kiln_test_rpc)

add_library(e2e_fake_nfs MODULE fake_nfs.c)

file(GLOB sources CONFIGURE_DEPENDS *_test.cc)
add_executable(e2e_test ${sources})
add_dependencies(e2e_test e2e_client e2e_fake_nfs kiln)
target_compile_definitions(e2e_test PRIVATE
  E2E_CLIENT="$<TARGET_FILE:e2e_client>"
  KILN_COMMAND="$<TARGET_FILE:kiln>"
  FAKE_NFS="$<TARGET_FILE_NAME:e2e_fake_nfs>"
  FAKE_NFS_FOLDER="$<TARGET_FILE_DIR:e2e_fake_nfs>"
  SOURCE_ROOT="${PROJECT_SOURCE_DIR}"
  NVRTC_LIBRARY="${CUDA_nvrtc_LIBRARY}")
target_link_libraries(e2e_test PRIVATE kiln_test_rpc kiln_cache GTest::gmock_main)
gtest_discover_tests(e2e_test DISCOVERY_MODE PRE_TEST)
