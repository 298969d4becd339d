file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(kiln_harness STATIC ${sources})
target_include_directories(kiln_harness SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kiln_harness PUBLIC kiln_base kiln_proto kiln::client PRIVATE ${CMAKE_DL_LIBS})
