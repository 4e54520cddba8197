gyre_add_test(report_test gyre_listen gyre_report)
add_dependencies(report_test gyre)
