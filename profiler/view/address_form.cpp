#include "profiler/view/address_form.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "json/file_kind.h"
#include "json/gecko_location.h"
#include "json/json_input.h"
#include "json/values.h"
#include "json/writer.h"
#include "profiler/formats/formats.h"
#include "profiler/formats/gecko/processed_writer.h"
#include "profiler/formats/read_opened_profile.h"
#include "profiler/symbols/object_file.h"

namespace gyre::view {
namespace {

using namespace json;

using Allocator = json::PoolAllocator;

constexpr uint64_t kMaxInlineDepth = 1024;

class Table {
 public:
  Table(Value& owner, const char* name)
      : schema_(member(member(&owner, name), "schema")), data_(member(member(&owner, name), "data")) {}

  size_t size() const { return elements(data_).size(); }
  Value* row(uint64_t index) const { return element(data_, index); }
  Value* cell(std::optional<uint64_t> row, const char* column) const {
    return element(element(data_, row), natural(member(schema_, column)));
  }
  // The rows that were there move up by `rows.size()`.
  void prepend(std::vector<Value> rows, Allocator& allocator) {
    Value all(rapidjson::kArrayType);
    for (Value& row : rows) all.PushBack(row, allocator);
    for (Value& row : elements(data_)) all.PushBack(row, allocator);
    data_->Swap(all);
  }
  // Returns the index of the copy. Earlier pointers to rows are no longer valid.
  uint64_t append_copy_of(uint64_t row, Allocator& allocator) {
    data_->PushBack(Value(*element(data_, row), allocator), allocator);
    return size() - 1;
  }

 private:
  Value* schema_;
  Value* data_;
};

struct Mapping {
  uint64_t start;
  uint64_t end;
  uint64_t base;
  Library* library;
  std::string name;
};

class ThreadRewriter {
 public:
  ThreadRewriter(Value& thread, Allocator& allocator)
      : allocator_(allocator),
        strings_(member(&thread, "stringTable")),
        frames_(thread, "frameTable"),
        stacks_(thread, "stackTable"),
        samples_(thread, "samples") {}

  // Returns whether there were native frames.
  bool rewrite(const std::vector<Mapping>& mappings, const Table& sources, AddressForm& form) {
    natives_.resize(frames_.size());
    bool any = false;
    for (size_t frame = 0; frame < natives_.size(); ++frame) any |= take_name(frame, mappings, sources, form);
    merge_inlined_calls();
    separate_sampled_frames();
    return any;
  }

 private:
  struct Native {
    uint64_t address;
    uint64_t depth;
  };

  bool take_name(size_t frame, const std::vector<Mapping>& mappings, const Table& sources,
                 AddressForm& form) {
    const auto address = hexadecimal(frames_.cell(frame, "gyreAddress"));
    const uint64_t depth = natural(frames_.cell(frame, "gyreInlineDepth")).value_or(0);
    if (!address) note_script_file(frame, sources, form);
    if (!address || depth > kMaxInlineDepth) return false;
    const auto after = std::ranges::upper_bound(mappings, *address, {}, &Mapping::start);
    if (after == mappings.begin() || *address >= after[-1].end - 1) return false;
    const auto location = gecko::parse_location(
        text(element(strings_, natural(frames_.cell(frame, "location")))), after[-1].name);
    if (location.form != gecko::Location::kNative && location.form != gecko::Location::kSource) return false;

    std::vector<NamedFrame>& chain = after[-1].library->frames[*address - after[-1].base];
    chain.resize(std::max<size_t>(chain.size(), depth + 1));
    chain[depth] = {std::string(location.name), std::string(text(sources.cell(location.source, "filename"))),
                    static_cast<uint32_t>(natural(frames_.cell(frame, "line")).value_or(0))};
    if (!chain[depth].file.empty()) form.source_files.insert(chain[depth].file);
    natives_[frame] = {*address, depth};
    // The viewer takes one off the address of every frame but the one that a sample interrupted.
    set_address(frame, *address + 1);
    return true;
  }

  // Only gyre's files have the column for addresses.
  void note_script_file(size_t frame, const Table& sources, AddressForm& form) const {
    if (frames_.cell(frame, "gyreAddress") == nullptr) return;
    const auto location =
        gecko::parse_location(text(element(strings_, natural(frames_.cell(frame, "location")))));
    const std::string_view file = text(sources.cell(location.source, "filename"));
    if (location.form == gecko::Location::kSource && !file.empty()) form.script_files.emplace(file);
  }

  void set_address(uint64_t frame, uint64_t address) {
    const auto [known, added] = address_strings_.try_emplace(address, strings_->Size());
    if (added) strings_->PushBack(Value(fmt::format("{:#x}", address).c_str(), allocator_), allocator_);
    frames_.cell(frame, "location")->SetUint64(known->second);
  }

  std::optional<Native> native_of(std::optional<uint64_t> stack) const {
    const auto frame = natural(stacks_.cell(stack, "frame"));
    return frame && *frame < natives_.size() ? natives_[*frame] : std::nullopt;
  }

  // The viewer makes an address into all of its inlined calls again, so each of them hangs from the
  // caller of the real function. Rows keep their indexes, which markers refer to.
  void merge_inlined_calls() {
    for (size_t stack = 0; stack < stacks_.size(); ++stack) {
      const auto prefix = natural(stacks_.cell(stack, "prefix"));
      const auto inner = native_of(stack);
      const auto outer = native_of(prefix);
      if (!inner || !outer || inner->address != outer->address || inner->depth <= outer->depth) continue;
      const auto caller = natural(stacks_.cell(prefix, "prefix"));
      *stacks_.cell(stack, "prefix") = caller ? Value(*caller) : Value();
    }
  }

  // Gives samples stacks of their own, which end in the exact address.
  void separate_sampled_frames() {
    absl::flat_hash_map<uint64_t, uint64_t> sampled_stacks;
    absl::flat_hash_map<uint64_t, uint64_t> sampled_frames;
    for (size_t sample = 0; sample < samples_.size(); ++sample) {
      Value* cell = samples_.cell(sample, "stack");
      const auto native = native_of(natural(cell));
      if (!native) continue;
      const auto [stack, new_stack] = sampled_stacks.try_emplace(cell->GetUint64());
      if (new_stack) {
        stack->second = stacks_.append_copy_of(stack->first, allocator_);
        Value* frame_cell = stacks_.cell(stack->second, "frame");
        const auto [frame, new_frame] = sampled_frames.try_emplace(frame_cell->GetUint64());
        if (new_frame) {
          frame->second = frames_.append_copy_of(frame->first, allocator_);
          set_address(frame->second, native->address);
        }
        frame_cell->SetUint64(frame->second);
      }
      cell->SetUint64(stack->second);
    }
  }

  Allocator& allocator_;
  Value* strings_;
  Table frames_;
  Table stacks_;
  Table samples_;
  std::vector<std::optional<Native>> natives_;  // by frame
  absl::flat_hash_map<uint64_t, uint64_t> address_strings_;
};

std::vector<Mapping> read_mappings(Value& process, Allocator& allocator, AddressForm& form) {
  std::vector<Mapping> mappings;
  for (Value& lib : elements(member(&process, "libs"))) {
    const auto start = natural(member(&lib, "start"));
    const auto end = natural(member(&lib, "end"));
    const std::string name(text(member(&lib, "debugName")));
    const std::string path(text(member(&lib, "path")));
    const std::string build_id(text(member(&lib, "codeId")));
    Value* id = member(&lib, "breakpadId");
    if (!start || !end || *start >= *end || id == nullptr || name.empty() ||
        name.find('/') != std::string::npos) {
      continue;
    }
    // The viewer would take all libraries of one name that lack a build id for the same.
    if (build_id.empty()) {
      id->SetString(fmt::format("{:016X}{:016X}0", std::hash<std::string>()(path), *start).c_str(),
                    allocator);
    }
    Library& library =
        form.libraries.try_emplace(name + "/" + std::string(text(id)), Library{path, build_id, {}})
            .first->second;
    mappings.push_back({*start, *end, *start - natural(member(&lib, "offset")).value_or(0), &library, name});
  }
  std::ranges::sort(mappings, {}, &Mapping::start);
  return mappings;
}

bool rewrite_process(Value& process, Allocator& allocator, AddressForm& form) {
  const std::vector<Mapping> mappings = read_mappings(process, allocator, form);
  bool changed = false;
  for (Value& thread : elements(member(&process, "threads"))) {
    changed |= ThreadRewriter(thread, allocator).rewrite(mappings, Table(process, "sources"), form);
  }
  for (Value& child : elements(member(&process, "processes")))
    changed |= rewrite_process(child, allocator, form);
  return changed;
}

// The viewer asks for a file's source only if the first function that it has met in that file has an address.
// Script frames have none, and must stay as they are for the viewer to tell them from native ones. So each of
// their files gets a frame that no stack has, before all others and in a library that is made up.
bool add_frames_for_script_files(Value& process, Allocator& allocator, AddressForm& form) {
  constexpr uint64_t kStart = uint64_t{1} << 52;  // above every true library, and exact in JavaScript
  constexpr const char* kName = "scripts";
  constexpr const char* kId = "5C819750000000000000000000000000F";
  Value* thread = element(member(&process, "threads"), 0);
  Value* libs = member(&process, "libs");
  Value* strings = member(thread, "stringTable");
  if (form.script_files.empty() || libs == nullptr || !libs->IsArray() || elements(strings).empty())
    return false;
  Table frames(*thread, "frameTable");
  if (frames.cell(0, "location") == nullptr) return false;

  Library& library = form.libraries[fmt::format("{}/{}", kName, kId)];
  std::vector<Value> rows;
  for (const std::string& file : form.script_files) {
    const uint64_t offset = rows.size();
    library.frames[offset] = {{file, file}};
    form.source_files.insert(file);
    rows.emplace_back(*frames.row(0), allocator);
    strings->PushBack(Value(fmt::format("{:#x}", kStart + offset).c_str(), allocator), allocator);
  }
  const size_t count = rows.size();
  frames.prepend(std::move(rows), allocator);
  for (size_t row = 0; row < count; ++row)
    frames.cell(row, "location")->SetUint64(strings->Size() - count + row);
  const Table stacks(*thread, "stackTable");
  for (size_t stack = 0; stack < stacks.size(); ++stack) {
    if (Value* frame = stacks.cell(stack, "frame"); natural(frame)) frame->SetUint64(*natural(frame) + count);
  }
  Value lib(rapidjson::kObjectType);
  lib.AddMember("start", kStart, allocator).AddMember("end", kStart + count, allocator);
  lib.AddMember("offset", 0, allocator).AddMember("breakpadId", rapidjson::StringRef(kId), allocator);
  for (const char* key : {"name", "path", "debugName", "debugPath"})
    lib.AddMember(rapidjson::StringRef(key), rapidjson::StringRef(kName), allocator);
  libs->PushBack(lib, allocator);
  return true;
}

// Returns the Gecko profile in `document`.
Value& read_document(json::JsonInput& input, json::Document& document) {
  gecko::refuse_other_kinds(input, "");
  auto parse = [&](json::Document& handler) {
    input.parse(handler);
    return true;
  };
  document.Populate(parse);
  // A recording of Firefox's DevTools has the Gecko profile under a key.
  for (Value* profile : {static_cast<Value*>(&document), member<Value>(&document, "profile")}) {
    if (member(profile, "meta") != nullptr && member(profile, "threads") != nullptr) return *profile;
  }
  fail("{} is not a profile: it has no \"meta\" or no \"threads\"", input.name());
}

void check_stack_depths(Value& process, const std::string& name) {
  for (Value& thread : elements(member(&process, "threads"))) {
    const Table stacks(thread, "stackTable");
    std::vector<uint32_t> depths;
    for (size_t stack = 0; stack < stacks.size(); ++stack) {
      const uint64_t prefix = natural(stacks.cell(stack, "prefix")).value_or(stack);
      depths.push_back(prefix < stack ? depths[prefix] + 1 : 1);
      if (depths.back() > json::kMaxStackDepth)
        fail("{}: a stack is deeper than the limit of {} frames", name, json::kMaxStackDepth);
    }
  }
  for (Value& child : elements(member(&process, "processes"))) check_stack_depths(child, name);
}

// Another profiler's file needs no rewriting. If it has only addresses, as samply's has, the viewer asks for
// the names that the reader has found.
AddressForm names_in(const model::Profile& profile) {
  AddressForm form;
  form.recorded =
      profile.files.front().epoch > 0 ? std::llround(profile.files.front().epoch / 1000) : time(nullptr);
  for (const model::Frame& frame : profile.frames) {
    const model::Function& function = profile.functions[frame.function];
    if (!function.file.empty()) form.source_files.emplace(function.file);
    if (frame.offset == 0 || function.name.starts_with("0x") || frame.inline_depth > kMaxInlineDepth)
      continue;
    const model::Library& library = profile.libraries[frame.library];
    Library named{std::string(library.path), std::string(library.build_id), {}};
    const std::string key = fmt::format("{}/{}", library.name, symbols::breakpad_id(named.build_id));
    std::vector<NamedFrame>& chain =
        form.libraries.try_emplace(key, named).first->second.frames[frame.offset];
    chain.resize(std::max<size_t>(chain.size(), frame.inline_depth + 1));
    chain[frame.inline_depth] = {std::string(function.name), std::string(function.file), frame.line};
  }
  return form;
}

AddressForm convert_amounts(const model::Profile& profile) {
  AddressForm form = names_in(profile);
  gecko::write_amounts(profile, [&](std::string_view bytes) { form.json += bytes; });
  return form;
}

}  // namespace

AddressForm read_address_form(const std::string& path) {
  json::JsonInput input(path);
  if (format_beginning_with(input.head()).name != "gecko") return convert_amounts(read_opened_profile(input));
  json::Document document;
  Value& profile = read_document(input, document);
  check_stack_depths(profile, input.name());
  Value* meta = member(&profile, "meta");
  const bool is_processed = !std::isnan(number(member(meta, "preprocessedProfileVersion")));
  AddressForm form = is_processed ? names_in(read_opened_profile(input, &profile)) : AddressForm();
  if (const double start = number(member(meta, "startTime")); start > 0)
    form.recorded = static_cast<time_t>(std::min(start / 1000, 1e15));
  const bool has_native_frames = rewrite_process(profile, document.GetAllocator(), form);
  if (add_frames_for_script_files(profile, document.GetAllocator(), form) || has_native_frames) {
    if (Value* named = member(meta, "presymbolicated")) named->SetBool(false);
  }
  const Sink append = [&](std::string_view bytes) { form.json += bytes; };
  SinkStream output{append};
  rapidjson::Writer<SinkStream> writer(output);
  profile.Accept(writer);
  return form;
}

}  // namespace gyre::view
