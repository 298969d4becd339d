# Each stage is a library that links only the next: main -> rpc -> frontends -> build -> compiler.
function(kiln_add_stage stage)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${stage}/*.cc)
  add_library(kiln_${stage} STATIC ${sources})
  target_link_libraries(kiln_${stage} PUBLIC ${ARGN})
endfunction()

add_subdirectory(compiler)
kiln_add_stage(build kiln_compiler kiln_cache absl::cleanup)
kiln_add_stage(frontends kiln_build kiln_registry absl::synchronization PkgConfig::zstd)
kiln_add_stage(rpc kiln_frontends kiln_proto_grpc)
add_subdirectory(main)
