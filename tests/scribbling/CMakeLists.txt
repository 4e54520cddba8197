gyre_add_test(scribbling_test)
# All that touches a channel's contents.
gyre_sanitize(scribbling_test gyre_collector gyre_buffer gyre_formats)
