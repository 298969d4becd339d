# A sanitizer build instruments everything, but its target `sanitized` builds only what the two
# functions below mark, and `ctest -L sanitized` runs only that.
set(KILN_SANITIZER "" CACHE STRING "'address' (with UBSan and libFuzzer; needs Clang) or 'thread'")
set(KILN_FUZZ_SECONDS 10 CACHE STRING "How long CTest runs each fuzzer")

if(KILN_SANITIZER STREQUAL "address")
  add_compile_options(-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
                      # protobuf-c and the C ABI carry enumerators that this version may not know.
                      -fno-sanitize=enum)
  add_link_options(-fsanitize=address,undefined)
elseif(KILN_SANITIZER STREQUAL "thread")
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(KILN_SANITIZER)
  message(FATAL_ERROR "KILN_SANITIZER must be 'address' or 'thread', but is '${KILN_SANITIZER}'")
endif()
add_custom_target(sanitized)

function(kiln_add_sanitized_test target)
  add_dependencies(sanitized ${target})
  add_test(NAME ${KILN_SANITIZER}.${target} COMMAND ${target} ${ARGN})
  set_tests_properties(${KILN_SANITIZER}.${target} PROPERTIES LABELS sanitized
    ENVIRONMENT "RC_PARAMS=seed=1;TSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/tsan.supp")
endfunction()

# kiln_sanitize(TARGET address [thread]): runs a test program whole under those sanitizers.
function(kiln_sanitize target)
  if(KILN_SANITIZER AND KILN_SANITIZER IN_LIST ARGN)
    kiln_add_sanitized_test(${target})
  endif()
endfunction()

# kiln_add_fuzzer(NAME LIBRARIES... [CORPUS FOLDER]): a libFuzzer program from NAME.cc, seeded from
# FOLDER. Other builds only compile it, so that it is checked and linted with the rest.
function(kiln_add_fuzzer name)
  cmake_parse_arguments(arg "" CORPUS "" ${ARGN})
  if(KILN_SANITIZER STREQUAL "address")
    add_executable(${name} ${name}.cc)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    # libFuzzer adds its finds to the first folder, which must not be in the source tree.
    set(finds ${CMAKE_CURRENT_BINARY_DIR}/${name}_finds)
    file(MAKE_DIRECTORY ${finds})
    if(arg_CORPUS)
      cmake_path(ABSOLUTE_PATH arg_CORPUS)
    endif()
    kiln_add_sanitized_test(${name} -seed=1 -max_total_time=${KILN_FUZZ_SECONDS} ${finds} ${arg_CORPUS})
  else()
    add_library(${name} OBJECT ${name}.cc)
  endif()
  list(REMOVE_ITEM arg_UNPARSED_ARGUMENTS LIBRARIES)
  target_link_libraries(${name} PRIVATE kiln_options ${arg_UNPARSED_ARGUMENTS})
endfunction()
