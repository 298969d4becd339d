set(generated ${PROJECT_BINARY_DIR}/generated)
set(wire ${generated}/daemon/compiler/worker.pb)
add_custom_command(
  OUTPUT ${wire}.cc ${wire}.h
  COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated} daemon/compiler/worker.proto
  DEPENDS worker.proto
  VERBATIM)
add_library(kiln_compiler_wire STATIC ${wire}.cc)
target_include_directories(kiln_compiler_wire SYSTEM PUBLIC ${generated})
target_link_libraries(kiln_compiler_wire PUBLIC protobuf::libprotobuf)

find_package(utf8cpp REQUIRED)
# NVRTC is loaded by the workers at run time: only its header is needed here.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_compiler STATIC ${sources})
target_include_directories(kiln_compiler SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kiln_compiler PUBLIC kiln_base
                      PRIVATE kiln_compiler_wire utf8cpp Threads::Threads ${CMAKE_DL_LIBS})
