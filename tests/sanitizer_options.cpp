// Abseil's headers poison the free slots of a table, and its library, which is not sanitized, never takes
// that back. The second option is the one that libgyre.so would give.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __asan_default_options() { return "allow_user_poisoning=0:verify_asan_link_order=0"; }
