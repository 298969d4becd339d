# Needs no libkiln, so that every command can ask what GPU this is.
add_library(kiln_gpu STATIC driver.cc gpu.cc)
target_include_directories(kiln_gpu SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(kiln_gpu PUBLIC kiln_base PRIVATE ${CMAKE_DL_LIBS})
