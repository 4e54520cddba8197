gyre_add_test(package_test)
add_dependencies(package_test gyre gyre_agent)
