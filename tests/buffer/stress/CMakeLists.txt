# The ring is all in headers, so all of it is instrumented.
gyre_add_test(ring_stress_test)
target_compile_options(ring_stress_test PRIVATE -fsanitize=thread -O1 -g)
target_link_options(ring_stress_test PRIVATE -fsanitize=thread)
