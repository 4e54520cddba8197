#include "tests/report/profile_builder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

namespace gyre::test {
namespace {

size_t index_in(Strings& rows, const std::string& row) {
  const size_t index = std::ranges::find(rows, row) - rows.begin();
  if (index == rows.size()) rows.push_back(row);
  return index;
}

std::string json_string(const std::string& text) {
  std::string json = "\"";
  for (const unsigned char byte : text) {
    json += byte < ' ' || byte == '"' || byte == '\\' ? fmt::format("\\u{:04x}", byte) : std::string(1, byte);
  }
  return json + '"';
}

std::string table(const Strings& columns, const Strings& rows) {
  Strings schema;
  for (const std::string& column : columns)
    schema.push_back(fmt::format(R"("{}":{})", column, schema.size()));
  return fmt::format(R"({{"schema":{{{}}},"data":[{}]}})", fmt::join(schema, ","), fmt::join(rows, ","));
}

}  // namespace

std::string ThreadBuilder::stack_index(const StackSpec& stack) {
  std::string index = "null";
  for (const FrameSpec& frame : stack) {
    const std::string row = fmt::format(
        R"([{},false,null,{},null,{},{},"0x{:x}",{}])", index_in(strings_, json_string(frame.location)),
        frame.line != 0 ? std::to_string(frame.line) : "null", int{frame.category},
        frame.category == kBlocked ? 1 : 0, frame.address, frame.inline_depth);
    index = std::to_string(index_in(stacks_, fmt::format("[{},{}]", index, index_in(frames_, row))));
  }
  return index;
}

ThreadBuilder& ThreadBuilder::samples(const StackSpec& stack, int count, int weight) {
  const std::string index = stack_index(stack);
  const int cpu = !stack.empty() && stack.back().category == kBlocked ? 0 : 1'000'000;
  for (int i = 0; i < count; ++i, time_ += weight) {
    samples_.push_back(
        fmt::format("[{},{},0,{}{}]", index, time_, cpu, weight > 1 ? fmt::format(",{}", weight) : ""));
  }
  return *this;
}

ThreadBuilder& ThreadBuilder::marker(const std::string& name, int phase, double start, double end) {
  markers_.push_back(
      fmt::format("[{},{},{},{},0,null]", index_in(strings_, json_string(name)), start, end, phase));
  return *this;
}

ThreadBuilder& ThreadBuilder::allocation(const StackSpec& stack, double time, int64_t size, int address,
                                         double count, int tid) {
  markers_.push_back(fmt::format(
      R"([{},{},null,0,0,{{"type":"Native allocation","size":{},"memoryAddress":{},"gyreCount":{},"threadId":{},"stack":{{"samples":{}}}}}])",
      index_in(strings_, json_string("Native allocation")), time, size, address, count, tid != 0 ? tid : tid_,
      table({"stack", "time"}, {fmt::format("[{},{}]", stack_index(stack), time)})));
  return *this;
}

std::string ThreadBuilder::json() const {
  return fmt::format(
      R"({{"name":{},"gyreName":{},"processName":"{}","processType":"default","pid":{},"tid":{},"registerTime":0,"unregisterTime":null,)"
      R"("stringTable":[{}],"frameTable":{},"stackTable":{},"samples":{},"markers":{}}})",
      json_string(pid_ == tid_ ? "GeckoMain" : name_), json_string(name_), pid_ == 100 ? "app" : "other",
      pid_, tid_, fmt::join(strings_, ","),
      table({"location", "relevantForJS", "innerWindowID", "line", "column", "category", "subcategory",
             "gyreAddress", "gyreInlineDepth"},
            frames_),
      table({"prefix", "frame"}, stacks_),
      table({"stack", "time", "eventDelay", "threadCPUDelta", "gyreWeight"}, samples_),
      table({"name", "startTime", "endTime", "phase", "category", "data"}, markers_));
}

std::string ProfileBuilder::json() const {
  Strings threads;
  for (const ThreadBuilder& thread : threads_) threads.push_back(thread.json());
  return fmt::format(
      R"({{"meta":{{"version":36,"interval":1,"startTime":{},"product":"app","presymbolicated":true,"markerSchema":[],
"sampleUnits":{{"time":"ms","eventDelay":"ms","threadCPUDelta":"ns"}},"gyre":{{"losses":{{"ringLapped":7,"stackCut":0}},"notes":["A note."]}},
"categories":[{{"name":"Other","color":"grey","subcategories":["Other"]}},{{"name":"Application","color":"yellow","subcategories":["Other"]}},
{{"name":"Blocked","color":"blue","subcategories":["Other","Lock"]}},{{"name":"Kernel","color":"red","subcategories":["Other"]}}]}},
"libs":[{{"start":4096,"end":8192,"offset":0,"arch":"x86_64","name":"app","path":"/srv/app","debugName":"app","debugPath":"/srv/app","breakpadId":"0","codeId":"c0ffee"}}],
"sources":{},"pausedRanges":[],"processes":[],"threads":[{}]}})",
      start_time,
      table({"id", "filename", "startLine", "startColumn", "sourceMapURL"},
            {R"([null,"a.cpp",1,1,null])", R"([null,"b.h",1,1,null])"}),
      fmt::join(threads, ","));
}

Counts parse_folded(const std::string& text) {
  Counts counts;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);)
    counts[line.substr(0, line.rfind(' '))] += std::stod(line.substr(line.rfind(' ')));
  return counts;
}

Counts go_pprof_top(const Strings& arguments, const TempDir& home) {
  Strings command{"go", "tool", "pprof", "-top", "-nodefraction=0"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const std::string text = output_of(command, {.env = {"HOME=" + home.path()}});
  std::istringstream lines(text.substr(text.find("cum%") + 4));
  Counts counts;
  for (std::string flat, other, name;
       std::getline(lines >> flat >> other >> other >> other >> other >> std::ws, name);) {
    for (const char* remark : {" (inline)", " (partial-inline)"}) {
      if (name.ends_with(remark)) name = replaced(name, remark, "");
    }
    if (std::stod(flat) != 0) counts[name] += std::stod(flat);
  }
  return counts;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  const size_t start = text.find(from);
  if (start == std::string::npos) throw std::invalid_argument("no " + from + " in " + text);
  return text.replace(start, from.size(), to);
}

}  // namespace gyre::test
