add_executable(slow_lock_server slow_lock_server.cpp)
target_compile_options(slow_lock_server PRIVATE -g)
target_link_libraries(slow_lock_server PRIVATE Threads::Threads)
