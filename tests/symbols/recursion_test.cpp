// A function that GCC has split in two is one frame, and a true recursion is several.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <set>

#include "tests/symbols/subject.h"

namespace gyre::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;

// All the stacks of inlined calls that occur in a function.
std::set<Strings> stacks_in(const std::string& path, const std::string& symbol) {
  const auto object = open_object(path);
  const symbols::AddressRange code =
      object->function_at(address_of(path, symbol)).value_or(symbols::AddressRange());
  std::set<Strings> stacks;
  for (uint64_t address = code.start; address < code.end; ++address)
    stacks.insert(names_at(*object, address));
  return stacks;
}

TEST(Recursion, IsNotShownInTheSystemCallsOfLibc) {
  Dl_info libc{};
  dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc);
  for (const std::string name : {"read", "write", "close", "fsync"})
    EXPECT_THAT(stacks_in(libc.dli_fname, name),
                testing::AllOf(testing::Not(testing::IsEmpty()), Each(Contains(name).Times(1))));
}

TEST(Recursion, IsShownOnlyWhereTheSourceHasIt) {
  const TempDir directory;
  const std::string library = directory / "a.so";
  output_of({"gcc", "-O2", "-g", "-shared", "-fPIC", "-fvisibility=hidden", "-o", library,
             directory.write("a.c", R"(
void use(int);
static int split(int n) {
  if (n < 3) return 0;
  for (int i = 0; i < n; i++) { use(i); use(n); use(i + 1); use(n + 1); use(i + 2); use(n + 2); use(i + 3); }
  return 1;
}
int (*pointer)(int) = split;
int first(int n) { return split(n) + 1; }
int second(int n) { return split(n + 1) + 2; }
inline int tree(int n) { if (n > 1) { use(n); return tree(n - 1) ^ tree(n - 2); } return n; }
extern int tree(int);
)"),
             "-xc", directory.write("b.c", "void use(int n) {}")});
  EXPECT_THAT(stacks_in(library, "split.part.0"), ElementsAre(ElementsAre("split")));
  EXPECT_THAT(stacks_in(library, "tree"), Contains(ElementsAre("tree", "tree")));

  // The head of `split` is inlined in `first`. Where that calls the part, the part's frame is the only one.
  EXPECT_THAT(stacks_in(library, "first"), Contains(ElementsAre("first", "split")));
  const auto object = open_object(library);
  const uint64_t first = address_of(library, "first");
  const size_t call = object->read(first, 64).find('\xe8');
  ASSERT_NE(call, std::string::npos);
  EXPECT_THAT(names_at(*object, first + call + 4), ElementsAre("first"));
}

}  // namespace
}  // namespace gyre::test
