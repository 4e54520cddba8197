// Built without unwind tables, so the library hands the rest of a stack over to the collector here.
static volatile int calls;

void bare_call(void (*callback)(void)) {
  callback();
  ++calls;
}
