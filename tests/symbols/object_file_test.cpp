#include "profiler/symbols/object_file.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <link.h>
#include <sys/socket.h>

#include <random>
#include <span>

#include "profiler/symbols/base/bytes.h"
#include "profiler/symbols/base/mapping_guard.h"
#include "profiler/symbols/base/range_map.h"
#include "profiler/symbols/base/regular_file.h"
#include "profiler/symbols/elf/demangle.h"
#include "tests/symbols/subject.h"

namespace gyre::test {
namespace {

using symbols::ObjectFile;
using testing::ElementsAre;
using testing::MatchesRegex;

void expect_no_names(const Subject& subject) {
  const auto object = open_object(subject.path);
  for (const auto& [tag, site] : subject.sites) {
    EXPECT_THAT(names_at(*object, site.address), ElementsAre(MatchesRegex(R"(app\+0x[0-9a-f]+)"))) << tag;
  }
}

class EveryBuild : public testing::TestWithParam<const char*> {};

TEST_P(EveryBuild, GivesNamesInlinedCallsFilesAndLines) { expect_all_frames(Subject(GetParam())); }

INSTANTIATE_TEST_SUITE_P(Symbols, EveryBuild,
                         testing::Values("g++ -O0 -g", "g++ -O2 -g", "g++ -O3 -gdwarf-4 -no-pie",
                                         "g++ -O2 -g -flto", "g++ -O2 -g -gz=zlib",
                                         "g++ -O2 -g -Wl,--compress-debug-sections=zlib-gnu",
                                         "g++ -O2 -g -Wl,--compress-debug-sections=zstd",
                                         "g++ -O2 -g -fdebug-types-section",
                                         "g++ -O2 -g -ffunction-sections -Wl,--gc-sections -fuse-ld=gold",
                                         "clang++ -O2 -g", "clang++ -O2 -gdwarf-4"));

TEST(Symbols, ComeFromTheSymbolTableAloneWithoutDwarf) {
  const Subject subject("g++ -O2");
  ASSERT_THAT(output_of({"nm", subject.path}),
              testing::AllOf(testing::HasSubstr(".cold"), testing::HasSubstr(".constprop")));
  const auto object = open_object(subject.path);
  EXPECT_THAT(names_at(*object, subject["inlined"]), ElementsAre(kTotal));
  EXPECT_THAT(names_at(*object, subject["static"]), ElementsAre(kCheckout));
  EXPECT_THAT(names_at(*object, subject["cold"]), ElementsAre("shop::refund(int)"));
  EXPECT_EQ(object->resolve(subject["main"]).front().file, "");
}

TEST(Symbols, ComeFromMiniDebugInfo) {
  const Subject subject("g++ -O2 -rdynamic");
  subject.shell(
      "objcopy --only-keep-debug -wN '*total*' app mini && xz mini && strip app && objcopy --add-section "
      ".gnu_debugdata=mini.xz app");
  const auto object = open_object(subject.path);
  EXPECT_THAT(names_at(*object, subject["static"]), ElementsAre(kCheckout));
  EXPECT_THAT(names_at(*object, subject["method"]), ElementsAre(kTotal));
}

TEST(Symbols, StrippedCodeIsGroupedByFunctionAndBorrowsNoName) {
  const Subject subject("g++ -O2 -rdynamic");
  const std::string table = output_of({"nm", subject.path});
  const uint64_t start =
      std::stoull(table.substr(table.rfind('\n', table.find("checkout")) + 1, 16), nullptr, 16);
  subject.shell("strip app");
  const auto object = open_object(subject.path);
  for (const char* tag : {"static", "static_inlined", "anonymous_inlined"}) {
    EXPECT_THAT(names_at(*object, subject[tag]), ElementsAre(fmt::format("app+{:#x}", start)));
    EXPECT_FALSE(object->resolve(subject[tag]).front().named);
  }
  EXPECT_THAT(names_at(*object, subject["method"]), ElementsAre(kTotal));
}

TEST(Symbols, AssemblyWithoutASizeHasItsNameOnlyWhereThatIsCertain) {
  const TempDir directory;
  directory.write("a.s",
                  ".text\n.globl bare\n.type bare,@function\nbare: nop; nop; ret\nhidden: nop; nop; ret\n");
  output_of({"sh", "-c", "cc -shared -Wl,-z,noexecstack a.s -o a.so && strip a.so -o stripped.so"},
            {.cwd = directory.path()});
  const uint64_t start = address_of(directory / "a.so", "bare");
  EXPECT_THAT(names_at(*open_object(directory / "a.so"), start + 1), ElementsAre("bare"));
  EXPECT_THAT(names_at(*open_object(directory / "a.so"), start + 4), ElementsAre("hidden"));
  EXPECT_FALSE(open_object(directory / "stripped.so")->resolve(start + 4).front().named);
}

// Each function's parts have a mark, which is an object and so names no code.
TEST(Symbols, LabelsInsideAssemblyAreNotFunctions) {
  const TempDir directory;
  directory.write("n.asm", R"(
    %macro mark 1
      global %1:data
      %1: nop
    %endmacro
    %macro spin 0
      %%again: mark in_macro
      jnz %%again
    %endmacro
    global sum:function
    sum: nop
    .loop: mark in_loop
      jnz sum.loop
      spin
      ret
    .unreached: mark in_unreached
      ret
    global scan:function
    scan: call helper
    run_into: mark in_run_into
      jz jumped_to
      ret
      align 16
    jumped_to: mark in_jumped_to
      call abort wrt ..plt
    helper: mark in_helper
    again: mark in_again
      jnz again
      ret
      jmp after_padding
      align 16
    after_padding: mark in_after_padding
      jnz after_padding
      ret
    extern abort)");
  directory.write("g.s", R"(
    .macro mark name; .type \name,@object; \name: nop; .endm
    .type sized,@function
    sized: ret
    top: mark in_top; ret
    .size sized, .-sized
    .type described,@function
    described: .cfi_startproc; ret
    tail: mark in_tail; ret; .cfi_endproc
    .type kept,@function
    kept: ret
    .Lkept: mark in_kept; ret
  )");
  output_of({"sh", "-c",
             "nasm -f elf64 n.asm && as -L g.s -o g.o && cc -shared -Wl,-z,noexecstack,--discard-none n.o "
             "g.o -o a.so"},
            {.cwd = directory.path()});
  ASSERT_THAT(output_of({"nm", directory / "a.so"}),
              testing::AllOf(testing::HasSubstr(" sum.loop"), testing::HasSubstr(" ..@"),
                             testing::HasSubstr(" .Lkept")));
  const auto object = open_object(directory / "a.so");
  for (const auto& [mark, function] : std::map<std::string, std::string>{{"loop", "sum"},
                                                                         {"macro", "sum"},
                                                                         {"unreached", "sum"},
                                                                         {"run_into", "scan"},
                                                                         {"jumped_to", "scan"},
                                                                         {"helper", "helper"},
                                                                         {"again", "helper"},
                                                                         {"after_padding", "after_padding"},
                                                                         {"top", "sized"},
                                                                         {"tail", "described"},
                                                                         {"kept", "kept"}}) {
    EXPECT_THAT(names_at(*object, address_of(directory / "a.so", "in_" + mark)), ElementsAre(function))
        << mark;
  }
}

TEST(Symbols, PltStubsHaveTheNamesThatObjdumpGives) {
  for (const char* flags : {"", "-Wl,-z,now", "-fcf-protection -Wl,-z,ibtplt", "-no-pie -fuse-ld=gold"}) {
    const Subject subject(fmt::format("g++ -O2 -s {}", flags));
    const std::string listing = output_of({"objdump", "-d", subject.path});
    const uint64_t stub = std::stoull(listing.substr(listing.find(" <printf@plt>:") - 16, 16), nullptr, 16);
    EXPECT_THAT(names_at(*open_object(subject.path), stub), ElementsAre("printf@plt")) << flags;
    EXPECT_THAT(names_at(*open_object(subject.path), stub + 4), ElementsAre("printf@plt")) << flags;
  }
}

TEST(DebugFiles, AreFoundByLinkAndByBuildIdUnderTheProcessRoot) {
  const Subject subject;
  subject.split_off_debug_file();
  expect_all_frames(subject);
  subject.shell("mkdir .debug && mv app.debug .debug");
  expect_all_frames(subject);
  const std::string id = open_object(subject.path)->build_id();
  EXPECT_THAT(output_of({"readelf", "-n", subject.path}), testing::HasSubstr("Build ID: " + id + "\n"));
  subject.shell(
      fmt::format("install -D .debug/app.debug root/usr/lib/debug/.build-id/{}/{}.debug && rm -r .debug",
                  id.substr(0, 2), id.substr(2)));
  expect_all_frames(subject, subject.directory / "root");
  expect_no_names(subject);
}

TEST(DebugFiles, OfAnotherBuildAreNotUsed) {
  for (const char* build_id : {"sha1", "none"}) {
    const std::string compiler = fmt::format("g++ -O2 -g -Wl,--build-id={}", build_id);
    const Subject subject(compiler);
    subject.split_off_debug_file();
    expect_all_frames(subject);
    subject.shell(compiler + " -Dshop=mall sites.cpp -o other && objcopy --only-keep-debug other app.debug");
    expect_no_names(subject);
    subject.shell("rm app.debug && mkfifo app.debug");
    expect_no_names(subject);
  }
}

TEST(DebugFiles, MayShareTheirEntriesThroughDwz) {
  const Subject subject;
  subject.shell("cp app twin && dwz -m shared.debug -r app twin && test -s shared.debug");
  expect_all_frames(subject);
  subject.shell("g++ -O2 -g -Dshop=mall sites.cpp -o a && cp a b && dwz -m shared.debug a b");
  EXPECT_THAT(
      names_at(*open_object(subject.path), subject["inlined"]),
      testing::AllOf(testing::Contains(kTotal), testing::Each(testing::Not(testing::HasSubstr("mall")))));
}

// A socket on a free loopback port that accepts nobody.
struct Listener {
  Listener() {
    sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    socklen_t size = sizeof(address);
    EXPECT_EQ(bind(socket.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
    EXPECT_EQ(listen(socket.get(), 8), 0);
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
    url = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  }

  UniqueFd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string url;
};

void use_debuginfod(const std::string& url, const std::string& cache) {
  setenv("DEBUGINFOD_URLS", url.c_str(), 1);
  setenv("DEBUGINFOD_CACHE_PATH", cache.c_str(), 1);
  setenv("no_proxy", "127.0.0.1", 1);
}

TEST(Debuginfod, IsAskedOnlyIfTheUserHasNamedAServer) {
  const Subject subject;
  subject.split_off_debug_file();
  subject.shell("mkdir served && mv app.debug served");
  const std::string url = Listener().url;
  const Process server({"debuginfod", "-F", "-d", ":memory:", "-p", url.substr(url.rfind(':') + 1),
                        subject.directory / "served"});
  const std::string file = url + "/buildid/" + open_object(subject.path)->build_id() + "/debuginfo";
  ASSERT_TRUE(eventually([&] {
    return run({"curl", "--noproxy", "*", "-sfo", "/dev/null", file}).status == 0;
  }));
  expect_no_names(subject);
  use_debuginfod(url, subject.directory / "cache");
  expect_all_frames(subject);
  unsetenv("DEBUGINFOD_URLS");
}

TEST(Debuginfod, IsGivenUpOnWhenItKeepsSilent) {
  const Subject subject("g++ -O2 -s");
  const Listener silent;
  use_debuginfod(silent.url, subject.directory / "cache");
  const time_t start = time(nullptr);
  for (int i = 0; i < 20; ++i) expect_no_names(subject);
  EXPECT_LT(time(nullptr) - start, 60);  // by itself, the library waits 90 seconds for each
  unsetenv("DEBUGINFOD_URLS");
}

TEST(ChangedFiles, KeepTheirNamesWhenDeletedOrTouched) {
  const Subject subject;
  const auto object = open_object(subject.path);
  subject.shell("touch -d tomorrow app && rm app");
  EXPECT_EQ(names_at(*object, subject["inlined"]).size(), 3U);
}

TEST(ChangedFiles, GiveTheOldNamesOrNoneWhenRewrittenInPlace) {
  for (const char* flags : {"", "-Wl,--build-id=none", "-gsplit-dwarf"}) {
    for (const char* change : {"for f in app *.dwo; do : > $f; done", "cat other > app"}) {
      const std::string compiler = fmt::format("g++ -O2 -g {}", flags);
      const Subject subject(compiler);
      const auto unread = open_object(subject.path);
      const auto read = open_object(subject.path);
      read->resolve(subject["main"]);
      subject.shell(compiler + " -Dshop=mall sites.cpp -o other && " + change);
      EXPECT_FALSE(unread->resolve(subject["inlined"]).front().named) << flags << change;
      EXPECT_THAT(names_at(*read, subject["inlined"]), ElementsAre(kTotal, testing::_, testing::_))
          << flags << change;
    }
  }
}

TEST(ChangedFiles, FallBackOnTheirSymbolsIfTheirDwarfWasTooLargeToCopy) {
  const Subject subject(
      "echo '.section .debug_line; .skip 9000000' | as --noexecstack -o pad.o && g++ -O2 -g", "pad.o");
  expect_all_frames(subject);
  const auto object = open_object(subject.path);
  object->resolve(subject["main"]);
  EXPECT_THAT(read_file("/proc/self/maps"), testing::HasSubstr(subject.path));
  subject.shell(": > app");
  EXPECT_THAT(names_at(*object, subject["inlined"]), ElementsAre(kTotal));
}

TEST(ChangedFiles, ReadAsZerosOnlyUnderTheGuardWhenCutShort) {
  const TempDir directory;
  const std::string path = directory.write("file", std::string(20000, 'x'));
  const auto bytes = symbols::Bytes::map(symbols::open_regular_file(path).get(), 100, 19000);
  EXPECT_EQ(bytes.view(), std::string(19000, 'x'));
  ASSERT_EQ(truncate(path.c_str(), 0), 0);
  {
    const symbols::MappingGuard guard;
    EXPECT_EQ(bytes.view()[0], '\0');
  }
  EXPECT_EXIT(std::exit(bytes.view().back()), testing::KilledBySignal(SIGBUS), "");
}

TEST(DamagedFiles, NeitherCrashNorHang) {
  const Subject subject;
  const std::string whole = read_file(subject.path);
  EXPECT_EQ(open_object(subject.source), nullptr);
  EXPECT_EQ(open_object(subject.directory.path()), nullptr);
  std::mt19937 random(1);
  int opened = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string bytes = whole;
    for (int i = 1 << (round % 8); i > 0; --i)
      bytes[random() % bytes.size()] = static_cast<char>(random() >> (i % 2 * 29));
    if (round % 16 == 0) bytes.resize(random() % bytes.size());
    const auto object = open_object(subject.directory.write("damaged", bytes));
    if (!object) continue;
    ++opened;
    for (const auto& [tag, site] : subject.sites) {
      for (const std::string& name : names_at(*object, site.address)) ASSERT_NE(name, "") << round;
      ASSERT_FALSE(object->resolve(random() % bytes.size()).empty());
      object->call_before(site.address, kSystemCallNumber);
    }
  }
  EXPECT_GT(opened, 1400);
}

Dl_info libc() {
  Dl_info info{};
  dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &info);
  return info;
}

TEST(Libc, FunctionsHaveTheirPublicNamesAndLines) {
  const auto object = open_object(libc().dli_fname);
  for (const char* name :
       {"read", "write", "malloc", "free", "fopen", "fclose", "printf", "pthread_mutex_lock", "poll"}) {
    const auto frames = object->resolve(address_of(libc().dli_fname, name));
    EXPECT_EQ(frames.front().function, name);
    EXPECT_THAT(frames.front().file, testing::EndsWith(".c")) << "is libc6-dbg installed?";
  }
}

TEST(Libc, AnImageFromMemoryHasTheExportedNames) {
  const char* base = static_cast<const char*>(libc().dli_fbase);
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(base);
  std::vector<char> image;
  for (const Elf64_Phdr& segment :
       std::span(reinterpret_cast<const Elf64_Phdr*>(base + header->e_phoff), header->e_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    image.resize(segment.p_offset + segment.p_filesz);
    std::copy_n(base + segment.p_vaddr, segment.p_filesz, &image[segment.p_offset]);
  }
  const std::string id = open_object(libc().dli_fname)->build_id();
  EXPECT_EQ(ObjectFile::from_image(image, "libc.so.6")->build_id(), id);
  // With another build id, no debug file helps.
  const std::string_view bytes(image.data(), image.size());
  image[bytes.find(std::string_view("\x03\0\0\0GNU\0", 8)) + 8] ^= 1;
  const auto object = ObjectFile::from_image(image, "libc.so.6", reinterpret_cast<uintptr_t>(base));
  for (const char* name : {"qsort_r", "getpid", "malloc", "wcstol"}) {
    EXPECT_THAT(names_at(*object, address_of(libc().dli_fname, name) + 1), ElementsAre(name));
  }
}

TEST(Vdso, HasNames) {
  Dl_info info{};
  void* function = dlsym(dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD), "__vdso_time");
  ASSERT_NE(dladdr(function, &info), 0);
  EXPECT_EQ(names_at(*ObjectFile::vdso(), static_cast<char*>(function) - static_cast<char*>(info.dli_fbase))
                .front(),
            "time");
}

TEST(FunctionNames, AreAsTheAuthorWroteThem) {
  for (const auto& [symbol, name] : std::vector<std::pair<const char*, const char*>>{
           {"_Z3maxIiET_S0_S0_", "max<int>(int, int)"},
           {"_ZL3food.constprop.0.isra.0.cold", "foo(double)"},
           {"_ZL3foov.__uniq.1234.llvm.99", "foo()"},
           {"parse.part.0.lto_priv.3", "parse"},
           {"memcpy@@GLIBC_2.14", "memcpy"},
           {"solve._omp_fn.0", "solve._omp_fn.0"},
           {"main.(*Server).Run.func1", "main.(*Server).Run.func1"},
           {"_ZN4core3fmt5write17h0123456789abcdefE.llvm.77", "core::fmt::write"},
           {"_ZN42_$LT$app..Id$u20$as$u20$core..fmt..Foo$GT$3fmt17h0123456789abcdefE",
            "<app::Id as core::fmt::Foo>::fmt"},
           {"_RNvNtCs1234_3app3net4send", "app::net::send"},
           {"__geometry_MOD_area", "geometry::area"},
           {"_Znot_mangled", "_Znot_mangled"},
           {"i", "i"}}) {
    EXPECT_EQ(symbols::function_name(symbol), name);
  }
}

TEST(FunctionNames, StayMangledIfTheyWouldExplode) {
  std::string symbol = "_Z1f1p1qIS_S_E";
  for (const char previous : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXY")) {
    symbol += fmt::format("S0_IS{0}_S{0}_E", previous);
  }
  EXPECT_EQ(symbols::demangle(symbol.substr(0, 25)), "f(p, q<p, p>, q<q<p, p>, q<p, p> >)");
  EXPECT_EQ(symbols::demangle(symbol), symbol);
}

TEST(RangeMap, AgreesWithAScan) {
  std::mt19937 random(1);
  std::vector<symbols::AddressRange> ranges;
  symbols::RangeMap<size_t> map;
  for (size_t i = 0; i < 200; ++i) {
    const uint64_t start = random() % 1000;
    ranges.push_back({start, start + random() % (i % 20 == 0 ? 100 : 8)});
    map.add(ranges.back(), i);
  }
  map.sort();
  for (uint64_t address = 0; address < 1200; ++address) {
    std::optional<size_t> best;
    for (size_t i = 0; i < ranges.size(); ++i) {
      if (ranges[i].contains(address) && (!best || ranges[i].start > ranges[*best].start)) best = i;
    }
    const auto* found = map.find(address);
    EXPECT_EQ(found == nullptr ? std::nullopt : std::optional(found->value), best) << address;
  }
}

TEST(BreakpadId, IsTheBuildIdAsAGuid) {
  EXPECT_EQ(symbols::breakpad_id("00112233445566778899aabbccddeeff01234567"),
            "33221100554477668899AABBCCDDEEFF0");
  EXPECT_EQ(symbols::breakpad_id(""), std::string(33, '0'));
}

}  // namespace
}  // namespace gyre::test
