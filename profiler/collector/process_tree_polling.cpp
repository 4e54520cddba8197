// How ProcessTree finds the programs and children of a process that perf does not track.
#include <elf.h>

#include <cstring>

#include "profiler/collector/process_tree.h"

namespace gyre::collector {
namespace {

constexpr int64_t kChildCheckPeriodForEachThread = clock::kMillisecond;

std::string name_of(pid_t pid) {
  std::string name = proc::read(pid, "comm").value_or("\n");
  name.pop_back();
  return name;
}

bool has_lost_channel(pid_t pid) {
  const std::string maps = proc::read(pid, "maps").value_or("");
  return !maps.empty() && maps.find("/memfd:gyre-") == std::string::npos;
}

}  // namespace

// Something that changes at each exec. It is empty while exec loads the program, and once the process is on
// its way out. The kernel fills in the vector from its start, and AT_EXECFN comes after all the addresses but
// one.
std::string ProcessTree::program_identity(pid_t pid) {
  const std::string vector = proc::read(pid, "auxv").value_or("");
  for (size_t offset = 0; offset + sizeof(Elf64_auxv_t) <= vector.size(); offset += sizeof(Elf64_auxv_t)) {
    uint64_t type = 0;
    std::memcpy(&type, &vector[offset], sizeof type);
    if (type == AT_EXECFN) return vector.substr(0, offset);
  }
  return "";
}

bool ProcessTree::is_identity_of(const std::string& identity, uint64_t program) {
  const Elf64_auxv_t entry{AT_RANDOM, {program}};
  return identity.find(std::string_view(reinterpret_cast<const char*>(&entry), sizeof entry)) !=
         std::string::npos;
}

void ProcessTree::add_running(pid_t pid, pid_t parent, int64_t time) {
  Node& node = add_node(pid);
  const bool has_run_program = proc::thread_stat(pid, pid).has_run_program;
  node.program = program_identity(pid);
  node.known_since = clock::now();
  if (parent == 0) parent = static_cast<pid_t>(proc::number_in(proc::status(pid, pid), "PPid"));
  const int64_t age = proc::age(pid).value_or(0);
  const bool is_fork = !has_run_program || node.program.empty();
  node.forked =
      make_member(pid, parent, std::max(time - age, std::min(context_.state_since, time)), name_of(pid));
  if (!is_fork) processes_.expected_programs().note_program(pid, parent, time, time);
  if (!is_fork || age > clock::kSecond) show(node);
}

void ProcessTree::look_for_exec(pid_t pid, Node& node, int64_t now) {
  const Member* member = member_of(pid);
  if (member == nullptr) return;
  if (node.forked && !proc::thread_stat(pid, pid).has_run_program) return;
  const std::string program = program_identity(pid);
  if (program.empty()) return;
  const std::string before = std::exchange(node.program, program);
  // The hello of a program can be read after the next has begun. So only the loss of the channel tells that.
  const bool has_changed = member->process->has_channel
                               ? (program != before || member->process->is_leaving()) && has_lost_channel(pid)
                               : node.forked || (program != before && !before.empty());
  if (!has_changed) return;
  begin_program(pid, std::min(now, member->process->leaving_since), name_of(pid));
  node.known_since = clock::now();
}

void ProcessTree::look_for_children(pid_t pid, Node& node, int64_t now) {
  const std::vector<pid_t> threads = proc::threads(pid);
  node.next_look = now + kChildCheckPeriodForEachThread * std::ssize(threads);
  if (!context_.settings.children) return;
  for (const pid_t child : proc::children(pid, threads)) {
    if (nodes_.contains(child) || std::ranges::count(ignored_, child) > 0 || proc::is_ending(child)) continue;
    add_running(child, pid, now);
    look_for_children(child, nodes_[child], now);
  }
}

}  // namespace gyre::collector
