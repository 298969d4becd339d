# A kilnd with one more family: a folder, and its name in the list. Its clients are the usual ones.
kiln_add_registry(row_norm_registry OBJECT ${KILN_FAMILIES} tests/families/row_norm)
add_executable(kilnd_with_row_norm row_norm/family.cc)
target_link_libraries(kilnd_with_row_norm PRIVATE row_norm_registry kilnd_main)

add_executable(families_test op_test.cc)
target_link_libraries(families_test PRIVATE
  kiln_client kiln_fake_driver kiln_test_support GTest::gmock_main)
add_dependencies(families_test kilnd_with_row_norm)
add_test(NAME families_test COMMAND families_test)
