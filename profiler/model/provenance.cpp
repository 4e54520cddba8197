#include "profiler/model/provenance.h"

#include <algorithm>

namespace gyre::model {
namespace {

using Text = std::string_view;
using Texts = std::initializer_list<Text>;

// Lists of words, with a space on both sides of each.
constexpr Text kSystemLibraries =
    " libc libm libmvec libpthread libdl librt libresolv libutil libstdc++ libc++ libc++abi libgcc_s"
    " libatomic libgomp libomp libiomp5 libgfortran libquadmath libunwind libasan libtsan libubsan"
    " libjemalloc libtcmalloc libtcmalloc_minimal libmimalloc libgyre libstd ld linux ";
constexpr Text kGoPackages =
    " archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar"
    " flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect regexp"
    " runtime slices sort strconv strings sync syscall testing text time unicode unique vendor weak ";
constexpr Text kRustCrates = " std core alloc hashbrown compiler_builtins panic_unwind __rustc ";
constexpr Text kSelfContainedLibcFunctions =
    " malloc calloc realloc free cfree memalign posix_memalign aligned_alloc sysmalloc systrim unlink_chunk"
    " malloc_consolidate tcache_init munmap_chunk mremap_chunk brk sbrk mmap mmap64 munmap mremap madvise"
    " mprotect memcpy memmove memset memcmp memchr memrchr memmem mempcpy bcmp bzero strlen strnlen strcpy"
    " strncpy stpcpy strcat strncat strcmp strncmp strcasecmp strncasecmp strcoll strchr strchrnul strrchr"
    " strstr strspn strcspn strpbrk strtok strtok_r strdup strndup strtol strtoll strtoul strtoull strtod"
    " strtof strtoq strtouq strtoimax strtoumax atoi atol atof printf fprintf sprintf snprintf asprintf"
    " dprintf vprintf vfprintf vsprintf vsnprintf vasprintf printf_core scanf fscanf sscanf vfscanf puts"
    " fputs putc fputc putchar getc fgetc getchar fgets getline getdelim fopen fopen64 fclose fread fwrite"
    " fflush fseek sin cos tan sincos asin acos atan atan2 sinh cosh tanh exp exp2 expm1 log log2 log10"
    " log1p pow sqrt cbrt hypot fmod sinf cosf expf logf powf sinf32x cosf32x tanf32x expf32x logf32x"
    " powf32x sinf64 cosf64 expf64"
    " logf64 powf64 rand rand_r random random_r drand48 read write pread pread64 pwrite pwrite64 readv writev"
    " open open64 openat close lseek lseek64 stat fstat lstat fsync fdatasync ioctl fcntl readdir readdir64"
    " poll ppoll select pselect epoll_wait epoll_pwait epoll_ctl accept accept4 connect send sendto sendmsg"
    " recv recvfrom recvmsg waitpid wait4 sleep usleep nanosleep clock_nanosleep sched_yield clock_gettime"
    " gettimeofday strftime mktime localtime localtime_r gmtime_r regcomp regexec getpid getppid syscall"
    " sem_wait sem_timedwait sem_post _exit ";
constexpr Text kCallingLibcFunctions =
    " _start _start_c libc_start_main_stage2 start_thread clone clone3 exit call_init call_fini qsort qsort_r"
    " msort_with_tmp trinkle wrapper_cmp bsearch tsearch tfind nftw pthread_once __restore_rt ";

bool is_listed(Text list, Text word) {
  if (word.empty() || word.size() > 32 || word.find(' ') != Text::npos) return false;
  return list.find(" " + std::string(word) + " ") != Text::npos;
}

bool begins_with_one_of(Text text, Texts prefixes) {
  return std::ranges::any_of(prefixes, [&](Text prefix) { return text.starts_with(prefix); });
}

bool contains_one_of(Text text, Texts parts) {
  return std::ranges::any_of(parts, [&](Text part) { return text.find(part) != Text::npos; });
}

Text last_name_of(Text path) { return path.substr(path.rfind('/') + 1); }

Provenance provenance_of_python(const Function& function) {
  const Text file = function.file;
  if (contains_one_of(file, {"/site-packages/", "/dist-packages/"})) return Provenance::kScriptPackage;
  if (file.starts_with("<frozen ") || contains_one_of(file, {"/lib/python3", "/lib64/python3"}))
    return Provenance::kScriptRuntime;
  // "<string>" is the text of `python -c`, but also of the methods that dataclasses and namedtuple generate.
  if (file.starts_with('<') && function.name.ends_with("__")) return Provenance::kScriptRuntime;
  // pip installs a command as a few lines in bin/, which only call their package.
  const Text name = last_name_of(file);
  const bool is_command =
      file.substr(0, file.size() - name.size()).ends_with("/bin/") && name.find('.') == Text::npos;
  return is_command && function.name == "<module>" ? Provenance::kScriptPackage : Provenance::kOwn;
}

Provenance provenance_of_script(Text language, const Function& function) {
  if (!is_listed(" Java JavaScript Ruby PHP ", language)) return provenance_of_python(function);
  if (contains_one_of(function.file, {"/gems/", "/vendor/", "/node_modules/", "/usr/share/php/"}))
    return Provenance::kScriptPackage;
  const bool is_runtime = begins_with_one_of(function.file, {"<internal", "node:", "<jvm>", "java/", "javax/",
                                                             "jdk/", "sun/", "com/sun/"}) ||
                          contains_one_of(function.file, {"/lib/ruby/"});
  return is_runtime ? Provenance::kScriptRuntime : Provenance::kOwn;
}

Provenance provenance_of_generated_code(const Function& function) {
  if (contains_one_of(function.file, {"/node_modules/"}) ||
      contains_one_of(function.name, {"/node_modules/"}))
    return Provenance::kScriptPackage;
  const bool is_runtime =
      function.file.starts_with("node:") || contains_one_of(function.name, {" node:"}) ||
      begins_with_one_of(function.name, {"Builtin:", "BytecodeHandler:", "Stub:", "java.", "jdk.", "sun."});
  return is_runtime ? Provenance::kScriptRuntime : Provenance::kOwn;
}

// A module is installed or not by its directory. /usr/local/bin and /opt hold what users have built.
Provenance provenance_of_module(Text path, FrameKind kind, std::span<const std::string> installations) {
  const Text name = last_name_of(path);
  const Text stem = name.substr(0, name.find_first_of(".-"));
  const bool is_shared = name.ends_with(".so") || name.find(".so.") != Text::npos;
  if (begins_with_one_of(name, {"libpython2", "libpython3", "libruby", "libphp", "ruby3", "php8"}) ||
      is_listed(" python python2 python3 node libnode java libjvm libjli libjava ruby php ", stem))
    return Provenance::kInterpreter;
  if (name == "kernel" || name.starts_with('[') || (is_shared && is_listed(kSystemLibraries, stem)))
    return Provenance::kSystem;
  if (kind == FrameKind::kApplication || !is_shared) {
    return begins_with_one_of(path,
                              {"/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/lib/", "/usr/libexec/"})
               ? Provenance::kPackage
               : Provenance::kOwn;
  }
  const bool is_installed =
      name.starts_with("libabsl_") ||
      begins_with_one_of(path, {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/local/lib/",
                                "/usr/local/lib64/", "/usr/local/cuda", "/opt/intel/", "/opt/rh/",
                                "/opt/rocm", "/nix/store/", "/gnu/store/", "/snap/"}) ||
      contains_one_of(path, {"/site-packages/", "/dist-packages/", "/lib-dynload/", "/node_modules/",
                             "/rustlib/", "/.rustup/", "/.conan", "/vcpkg_installed/", "/.linuxbrew/",
                             "conda/", "conda3/", "mamba/", "/miniforge3/", "/.pixi/"}) ||
      std::ranges::any_of(installations, [&](Text directory) { return path.starts_with(directory); });
  return is_installed ? Provenance::kPackage : Provenance::kOwn;
}

// The names of Go's standard library begin with a package such as "net/http." or "runtime.".
bool has_go_standard_name(Text name) {
  const size_t end = name.find_first_of("./");
  return begins_with_one_of(name, {"type:.", "type..", "go:"}) ||
         (end != Text::npos && is_listed(kGoPackages, name.substr(0, end)));
}

// GOROOT may lie anywhere, and -trimpath removes it. A user's module may be named like a standard package,
// and its folders too, but hardly both.
bool is_go_standard(const Function& function) {
  const Text file = function.file;
  const auto is_under = [&](Text package) {
    const std::string folder = std::string(package) + "/";
    return file.starts_with(folder) || file.find("/src/" + folder) != Text::npos;
  };
  if (file == "<autogenerated>" || last_name_of(file) == "_cgo_gotypes.go") return true;
  const bool is_assembly = file.ends_with(".s");  // whose functions may have no package
  if (!is_assembly && !file.ends_with(".go")) return is_under("runtime/cgo");
  if (!is_assembly && !has_go_standard_name(function.name)) return false;
  return is_under("runtime") || is_under("internal") ||
         is_under(function.name.substr(0, function.name.find_first_of("./")));
}

// "core" for "&mut core::fmt::Formatter", and empty for a type with no path, such as "T" or "[u8]".
Text rust_crate_of(Text type) {
  type = type.substr(0, type.find('<'));
  const size_t end = type.find("::");
  return end == Text::npos ? Text() : type.substr(0, end).substr(type.find_last_of(" &*([", end) + 1);
}

// "<Type as Trait>::method" is the user's if the type or the trait is.
bool has_rust_standard_name(Text name) {
  if (name.ends_with(')') || name.ends_with(" const")) return false;  // C++, where anyone may have a `core`
  if (!name.starts_with('<')) return is_listed(kRustCrates, rust_crate_of(name));
  const size_t split = name.rfind(" as ");
  return std::ranges::all_of(
      Texts{name.substr(1, split - 1), split == Text::npos ? "" : name.substr(split + 4)}, [](Text part) {
        const Text crate = rust_crate_of(part);
        return crate.empty() || is_listed(kRustCrates, crate);
      });
}

// Other profilers begin the name of a template with its return type.
Text without_return_type(Text name) {
  const Text head = name.substr(0, name.find_first_of("<("));
  return head.find("operator") == Text::npos ? name.substr(head.rfind(' ') + 1) : name;
}

bool has_cpp_standard_name(Text name) {
  return begins_with_one_of(without_return_type(name),
                            {"std::", "__gnu_cxx::", "__cxxabiv1::", "operator new", "operator delete"});
}

Provenance provenance_of_name(Text name) {
  if (has_cpp_standard_name(name) || has_rust_standard_name(name) || has_go_standard_name(name) ||
      libc_role_of(name) != LibcRole::kUnknown || name.ends_with("@plt") || name.ends_with("_[k]") ||
      begins_with_one_of(name, {"_Unwind_", "_cgo_", "x_cgo_", "crosscall", "je_", "_rjem_", "tcmalloc::"}))
    return Provenance::kSystem;
  return begins_with_one_of(without_return_type(name), {"absl::", "boost::", "parking_lot", "lock_api::"})
             ? Provenance::kPackage
             : Provenance::kOwn;
}

Provenance provenance_of_source(const Function& function) {
  const std::string_view file = function.file;
  if (has_cpp_standard_name(function.name) || is_go_standard(function) || file.ends_with("gyre/gyre.h") ||
      begins_with_one_of(file, {"/rustc/", "/usr/src/rustc-", "/rust/deps/", "library/std/", "library/core/",
                                "library/alloc/"}) ||
      contains_one_of(file, {"/usr/include/", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/libgcc/",
                             "/libstdc++-v3/", "/glibc-2.", "sysdeps/", "/musl-1.", "/rustlib/src/"}))
    return Provenance::kSystem;
  const bool is_go_module = (file.ends_with(".go") || file.ends_with(".s")) &&
                            (contains_one_of(file, {"@v", "/usr/share/gocode/"}));
  if (is_go_module || file.starts_with("vendor/") ||
      contains_one_of(file, {"/usr/local/include/", "cargo/registry/", "cargo/git/", "/registry/src/",
                             "/vendor/", "/_deps/", "/.conan", "/vcpkg_installed/", "/site-packages/"}))
    return Provenance::kPackage;
  // The C library's debug information often has relative paths.
  const bool may_be_libc = !file.starts_with('/') && libc_role_of(function.name) != LibcRole::kUnknown;
  return may_be_libc ? Provenance::kSystem : Provenance::kOwn;
}

// As "libz.so.1+0x5a10". A file does not keep `lacks_symbol`.
bool is_named_by_address(const Function& function) {
  return function.file.empty() && function.name.find("+0x") != Text::npos;
}

Provenance provenance_of_function(const Function& function) {
  return function.file.empty() ? provenance_of_name(function.name) : provenance_of_source(function);
}

}  // namespace

Provenance provenance_of(const Profile& profile, const Frame& frame,
                         std::span<const std::string> installations) {
  const Function& function = profile.functions[frame.function];
  const FrameKind kind = profile.kind(frame);
  if (kind == FrameKind::kKernel || kind == FrameKind::kWait || function.is_subject())
    return Provenance::kSystem;
  const bool is_placeholder =
      function.origin().empty() && function.name.starts_with('[') && function.name.ends_with(']');
  if (kind == FrameKind::kLabel || is_placeholder) return Provenance::kAnnotation;
  if (kind == FrameKind::kScript)
    return provenance_of_script(profile.categories[frame.category].name, function);
  if (function.file.ends_with(".py")) return provenance_of_python(function);
  if (kind == FrameKind::kGenerated) return provenance_of_generated_code(function);
  const Text path = frame.library == kNone ? Text() : profile.libraries[frame.library].path;
  const Provenance of_module =
      provenance_of_module(path.empty() ? function.library : path, kind, installations);
  if (of_module == Provenance::kSystem) return of_module;
  if (of_module == Provenance::kPackage && is_named_by_address(function)) return Provenance::kUnnamed;
  return std::min(of_module, provenance_of_function(function));
}

bool is_own_script(std::string_view language, const Function& function) {
  return provenance_of_script(language, function) == Provenance::kOwn;
}

bool is_system_code(const Function& function) {
  return std::min(provenance_of_module(function.library, FrameKind::kOther, {}),
                  provenance_of_function(function)) == Provenance::kSystem;
}

std::string installation_of(std::string_view path) {
  for (const Text landmark : {"/lib/python3", "/lib/libpython3", "/bin/python"}) {
    if (const size_t place = path.find(landmark); place != Text::npos)
      return std::string(path.substr(0, place)) + "/lib/";
  }
  return "";
}

LibcRole libc_role_of(std::string_view function) {
  if (is_listed(kCallingLibcFunctions, function) || function.starts_with("__pthread_once"))
    return LibcRole::kCallsBack;
  const Text plain = function.substr(std::min(function.find_first_not_of('_'), function.size()));
  if (is_listed(kSelfContainedLibcFunctions, function) ||
      (function.starts_with("__") && is_listed(kSelfContainedLibcFunctions, plain)) ||
      begins_with_one_of(function,
                         {"_IO_",       "_int_",         "_itoa",         "_nl_",           "__mpn_",
                          "__printf",   "__vfprintf",    "__vfscanf",     "__vsnprintf",    "____strto",
                          "__ieee754_", "__libc_malloc", "__libc_calloc", "__libc_realloc", "__libc_free",
                          "pthread_",   "lll_",          "futex_",        "__futex_",       "__lll_"}))
    return LibcRole::kSelfContained;
  // Such names are reserved for the implementation. Cython takes some for the user's functions.
  const bool is_reserved =
      function.starts_with("__") && !function.starts_with("__pyx_") && !function.ends_with("__");
  return is_reserved || function.starts_with("_dl_") ? LibcRole::kCallsBack : LibcRole::kUnknown;
}

}  // namespace gyre::model
