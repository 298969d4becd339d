add_executable(launch_bench launch_bench.cc)
target_include_directories(launch_bench SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(launch_bench PRIVATE kiln_options kiln_client ${CMAKE_DL_LIBS})
