# Stands alone: copy this folder anywhere and build it against an installed Kiln.
cmake_minimum_required(VERSION 3.20)
project(kiln_example_server CXX)

find_package(kiln REQUIRED)
find_package(CUDAToolkit REQUIRED)

add_executable(server server.cc)
target_compile_features(server PRIVATE cxx_std_17)
target_link_libraries(server PRIVATE kiln::client CUDA::cudart_static)
