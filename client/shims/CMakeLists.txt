# `kiln` links the parts too, to make the shadow toolkit, explain a miss and replay a record.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /main.cc$)
add_library(kiln_shims STATIC ${sources})
target_link_libraries(kiln_shims PUBLIC kiln_base kiln_proto kiln_commands PRIVATE PkgConfig::zstd)

add_executable(kiln-nvcc main.cc)
target_link_libraries(kiln-nvcc PRIVATE kiln_shims)
install(TARGETS kiln-nvcc)
install(TARGETS kiln-nvcc RUNTIME DESTINATION kiln/bin COMPONENT python EXCLUDE_FROM_ALL)
