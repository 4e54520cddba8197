add_subdirectory(programs)
add_subdirectory(trial)
add_subdirectory(soak)

gyre_add_test(hosts_test gyre_host_trial)
