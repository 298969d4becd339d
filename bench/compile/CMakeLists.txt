add_executable(compile_bench compile_bench.cc)
target_link_libraries(compile_bench PRIVATE kiln_tools_support kiln_compiler kiln_compiler_wire
                                            kiln_registry kiln_test_rpc)
