#include "profiler/view/symbol_server.h"

#include <algorithm>

#include "json/object_writer.h"
#include "json/values.h"
#include "platform/cpu/disassembler.h"
#include "platform/error.h"
#include "platform/text.h"

namespace gyre::view {
namespace {

using namespace json;

constexpr uint64_t kMaxListingBytes = 4 << 20;
constexpr uint64_t kLongestInstruction = 15;

struct Reply : json::ObjectWriter {
  Reply() : ObjectWriter(kUtf8) {}

  void hex(const char* key, uint64_t value) { text(key, fmt::format("{:#x}", value)); }
  void frame_fields(const NamedFrame& frame) {
    text("function", frame.function);
    if (!frame.file.empty()) text("file", frame.file);
    if (frame.line != 0) integer("line", frame.line);
  }
};

const Value* parse(const std::string& request, json::Document& document) {
  if (document.Parse<rapidjson::kParseIterativeFlag>(request.c_str()).HasParseError() ||
      !document.IsObject()) {
    fail("the request is not a JSON object");
  }
  return &document;
}

std::string key_of(const Value* name, const Value* id) { return fmt::format("{}/{}", text(name), text(id)); }

std::string key_of(const Value* pair) { return key_of(element(pair, 0), element(pair, 1)); }

void write_names(Reply& reply, const std::vector<NamedFrame>& chain) {
  reply.frame_fields(chain.front());
  if (chain.size() == 1) return;
  reply.list("inlines", [&] {
    for (size_t depth = chain.size() - 1; depth > 0; --depth)
      reply.object("", [&] { reply.frame_fields(chain[depth]); });
  });
}

}  // namespace

const SymbolServer::Code& SymbolServer::code_of(const Library& library) {
  const std::lock_guard lock(mutex_);
  const auto [known, added] = code_.try_emplace(&library);
  Code& code = known->second;
  if (!added) return code;
  code.binary = files_.open_binary(library.path, library.build_id);
  const uint64_t base = code.binary ? code.binary->first_address() : 0;
  const NamedFrame* previous = nullptr;
  Function function = {};
  for (const auto& [offset, chain] : library.frames) {
    const auto bounds = code.binary ? code.binary->function_at(base + offset) : std::nullopt;
    if (bounds) {
      function = {bounds->start - base, bounds->size()};
    } else if (previous == nullptr || previous->function != chain.front().function || function.size != 0) {
      function = {offset, 0};
    }
    code.functions[offset] = function;
    previous = &chain.front();
  }
  return code;
}

std::string SymbolServer::symbolicate(const std::string& request) {
  json::Document document;
  Reply reply;
  const auto write_frame = [&](const Value* module, uint64_t offset, uint64_t index) {
    reply.integer("frame", index);
    reply.text("module", text(element(module, 0)));
    reply.hex("module_offset", offset);
    const auto library = profile_.libraries.find(key_of(module));
    if (library == profile_.libraries.end() || !library->second.frames.contains(offset)) return;
    const Function function = code_of(library->second).functions.at(offset);
    reply.hex("function_offset", offset - function.start);
    if (function.size != 0) reply.hex("function_size", function.size);
    write_names(reply, library->second.frames.at(offset));
  };
  reply.objects("results", elements(member(parse(request, document), "jobs")), [&](const Value& job) {
    const Value* modules = member(&job, "memoryMap");
    reply.object("found_modules", [&] {
      for (const Value& module : elements(modules))
        reply.boolean(key_of(&module), profile_.libraries.contains(key_of(&module)));
    });
    reply.list("stacks", [&] {
      for (const Value& stack : elements(member(&job, "stacks"))) {
        uint64_t index = 0;
        reply.objects("", elements(&stack), [&](const Value& frame) {
          write_frame(element(modules, natural(element(&frame, 0))), natural(element(&frame, 1)).value_or(0),
                      index++);
        });
      }
    });
  });
  return reply.finish();
}

std::string SymbolServer::source(const std::string& request) {
  json::Document document;
  const std::string path(text(member(parse(request, document), "file")));
  const symbols::SourceFile file = files_.read(path);
  if (file.path != path)
    fmt::print(stderr, "gyre: showing {} for {}\n", printable(file.path), printable(path));
  if (file.is_newer)
    fmt::print(stderr, "gyre: {} is newer than the profile, so its lines may have moved\n",
               printable(file.path));
  Reply reply;
  reply.text("file", path);
  reply.text("source", file.text);
  return reply.finish();
}

std::string SymbolServer::assembly(const std::string& request) {
  json::Document document;
  const Value* query = parse(request, document);
  const auto library = profile_.libraries.find(key_of(member(query, "debugName"), member(query, "debugId")));
  if (library == profile_.libraries.end()) fail("the profile does not name that library");
  const Code& code = code_of(library->second);
  if (!code.binary) fail("{} is gone or has been rebuilt since it was profiled", library->second.path);
  const uint64_t start = hexadecimal(member(query, "startAddress")).value_or(UINT64_MAX);
  uint64_t size = 0;
  for (const auto& [offset, function] : code.functions) {
    if (function.start == start)
      size = function.size != 0 ? function.size : offset - start + kLongestInstruction;
  }
  if (size == 0) fail("no function of the profile begins at that address");
  const uint64_t address = code.binary->first_address() + start;
  const std::string bytes = code.binary->read(address, std::min(size, kMaxListingBytes));
  if (bytes.empty()) fail("{} has changed since gyre view started", library->second.path);

  Reply reply;
  reply.hex("startAddress", start);
  reply.hex("size", bytes.size());
  reply.text("arch", code.binary->instruction_set().name);
  reply.list("instructions", [&] {
    // The viewer shows offsets, so the targets of jumps must be offsets too.
    for (const Instruction& instruction : code.binary->instruction_set().disassemble(bytes, start)) {
      reply.list("", [&] {
        reply.integer("", instruction.address - start);
        reply.text("", instruction.text);
      });
    }
  });
  return reply.finish();
}

std::string error_reply(const std::string& message) {
  Reply reply;
  reply.text("error", message);
  return reply.finish();
}

}  // namespace gyre::view
