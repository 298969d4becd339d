# This list registers the families. The first serves a request that names none.
set(KILN_FAMILIES
    kernels/families/gemm
    kernels/families/hc_prenorm
    kernels/families/batched
    kernels/families/mqa_logits
    kernels/families/linear
    kernels/families/moe
    CACHE INTERNAL "")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX core/registry.cc)
add_library(kiln_kernels STATIC ${sources})
target_link_libraries(kiln_kernels PUBLIC kiln_base kiln_proto)
target_compile_options(kiln_kernels PRIVATE ${KILN_HOT_FLAGS})

# Adds a library that registers the families in the given folders, and embeds their device headers.
function(kiln_add_registry name type)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}_generated)
  list(TRANSFORM ARGN REPLACE ".*/(.*)" "KILN_FAMILY(\\1)\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" lines)
  file(CONFIGURE OUTPUT ${generated}/families.inc CONTENT "${lines}")

  set(patterns kernels/device ${ARGN})
  list(TRANSFORM patterns REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*.cuh")
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${patterns})
  set(script ${PROJECT_SOURCE_DIR}/kernels/embed_headers.cmake)
  add_custom_command(
    OUTPUT ${generated}/device_headers.inc
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} "-DHEADERS=${headers}"
            -DOUTPUT=${generated}/device_headers.inc -P ${script}
    DEPENDS ${headers} ${script}
    VERBATIM)

  add_library(${name} ${type} ${PROJECT_SOURCE_DIR}/kernels/core/registry.cc
              ${generated}/device_headers.inc)
  target_include_directories(${name} SYSTEM PRIVATE ${generated})
  target_link_libraries(${name} PUBLIC kiln_kernels)
endfunction()

kiln_add_registry(kiln_registry STATIC ${KILN_FAMILIES})
