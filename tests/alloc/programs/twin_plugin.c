// Built twice, with the same code at the same offsets but for TWIN_NAME and TWIN_SIZE.
#include <stddef.h>

static void TWIN_NAME(void (*allocate)(size_t)) { allocate(TWIN_SIZE); }

void run_twin(void (*allocate)(size_t)) { TWIN_NAME(allocate); }
