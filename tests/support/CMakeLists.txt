# Real processes for tests and benchmarks. Links neither gRPC nor GoogleTest.
add_library(kiln_test_support STATIC process.cc temp_dir.cc test_daemon.cc)
target_link_libraries(kiln_test_support PUBLIC kiln_options Threads::Threads)
target_compile_definitions(kiln_test_support PRIVATE KILND_PATH="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/kilnd")
if(TARGET kilnd)
  add_dependencies(kiln_test_support kilnd)
endif()

# A daemon's gRPC calls as plain functions.
add_library(kiln_test_rpc STATIC rpc.cc stalled_client.cc)
target_link_libraries(kiln_test_rpc PUBLIC kiln_test_support kiln_base kiln_proto_grpc)
