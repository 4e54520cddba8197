// Small inputs for the tests of the commands that read files.
#pragma once

#include <fmt/format.h>

#include <string>

#include "tests/support/files.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace gyre::test {

// A Gecko profile of one function that calls itself until its stack has `depth` frames. Each of the
// `sampled` deepest stacks has one sample.
inline std::string recursion_profile(int depth, int sampled, const std::string& name = "recurse") {
  std::string stacks = "[null,0]";
  for (int stack = 1; stack < depth; ++stack) stacks.append(",[").append(std::to_string(stack - 1)) += ",0]";
  std::string samples;
  for (int i = 0; i < sampled; ++i) samples += fmt::format("{}[{},{}]", i == 0 ? "" : ",", depth - 1 - i, i);
  return fmt::format(
      R"({{"meta":{{"version":36,"interval":1,"product":"{0}"}},"threads":[{{"name":"{0}","stringTable":["{0}"],)"
      R"("frameTable":{{"schema":{{"location":0}},"data":[[0]]}},)"
      R"("stackTable":{{"schema":{{"prefix":0,"frame":1}},"data":[{1}]}},)"
      R"("samples":{{"schema":{{"stack":0,"time":1}},"data":[{2}]}}}}]}})",
      name, stacks, samples);
}

// A V8 snapshot whose root holds one object, of the node type `type`, by a property of the same name as it.
inline std::string one_object_snapshot(const std::string& name = "Thing", int type = 3) {
  return fmt::format(
      R"({{"snapshot":{{"meta":{{"node_fields":["type","name","id","self_size","edge_count"],)"
      R"("node_types":[["hidden","array","string","object","code","closure","regexp","number","native",)"
      R"("synthetic","concatenated string","sliced string"]],"edge_fields":["type","name_or_index","to_node"],)"
      R"("edge_types":[["property"]]}},"node_count":2,"edge_count":1}},)"
      R"("nodes":[9,0,1,0,1,{},1,3,32,0],"edges":[0,1,5],"strings":["","{}"]}})",
      type, name);
}

inline std::string gzipped(const std::string& bytes) {
  const TempDir dir;
  return output_of({"gzip", "-nc", dir.write("plain", bytes)});
}

// Runs a shell command in `dir`, where `gyre` is the one that was built.
inline RunResult shell(const TempDir& dir, const std::string& command) {
  return run({"sh", "-c", "PATH=\"$0:$PATH\"; " + command, build_path("bin")}, {.cwd = dir.path()});
}

}  // namespace gyre::test
