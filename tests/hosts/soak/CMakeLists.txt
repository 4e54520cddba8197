add_executable(soak_hosts main.cpp)
target_compile_options(soak_hosts PRIVATE -O0)
target_link_options(soak_hosts PRIVATE $<$<NOT:$<BOOL:${GYRE_SYSTEM_LIBRARIES}>>:-static>)
target_link_libraries(soak_hosts PRIVATE gyre_host_trial)
