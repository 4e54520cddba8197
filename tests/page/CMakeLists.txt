# One test for ctest, since Chromium takes longer to start than all the cases take to run.
add_test(NAME Page.WorksInChromium COMMAND node ${CMAKE_CURRENT_SOURCE_DIR}/page_test.js ${PROJECT_BINARY_DIR})
set_tests_properties(Page.WorksInChromium PROPERTIES TIMEOUT 400)
