// The static archives of elfutils 0.192, as in Debian 13, call these wrappers of <search.h> and by mistake do
// not contain them. With any other release the linker has no use for this file.
//
// That release's tree begins with its root. A lock may follow, which gyre does not need: one thread at a
// time uses a module.
#include <search.h>
#include <stddef.h>

typedef int (*Order)(const void*, const void*);
typedef void (*Disposer)(void*);

void eu_search_tree_init(void** root) { *root = NULL; }

void* eu_tsearch(const void* key, void** root, Order order) { return tsearch(key, root, order); }
void* eu_tfind(const void* key, void** root, Order order) { return tfind(key, root, order); }
void* eu_tdelete(const void* key, void** root, Order order) { return tdelete(key, root, order); }

void eu_tdestroy(void** root, Disposer dispose) {
  tdestroy(*root, dispose);
  eu_search_tree_init(root);
}

void eu_search_tree_fini(void** root, Disposer dispose) { eu_tdestroy(root, dispose); }
