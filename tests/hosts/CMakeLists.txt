add_subdirectory(programs)
add_subdirectory(trial)
add_subdirectory(soak)
