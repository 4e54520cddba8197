// Has thread-local data too large for the loader's reserve, so each thread's copy is allocated on first use.
static _Thread_local volatile int counts[8192];

// Calls `work`; returns how often it has run in this thread.
int plugin_count(void (*work)(long), long micros) {
  const int count = ++counts[8191];
  work(micros);
  return counts[8191] == count ? count : -1;
}
