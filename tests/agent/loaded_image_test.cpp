#include "platform/elf/loaded_image.h"

#include <gtest/gtest.h>

#include <cstddef>

namespace gyre {
namespace {

// The least of an image that defines one function.
struct Image {
  Elf64_Ehdr header{};
  Elf64_Phdr segments[2]{};
  Elf64_Dyn dynamic[4]{};
  Elf64_Sym symbols[2]{};
  uint32_t hash[5] = {1, 2, 1, 0, 0};
  char names[8] = "\0answer";
  char function = 0;
};

// `added` is what the loader has added to the addresses in the dynamic section.
void link_at(Image& image, uintptr_t base, uintptr_t added) {
  image.header.e_phoff = offsetof(Image, segments);
  image.header.e_phnum = 2;
  image.segments[0] = {PT_LOAD, PF_R, 0, base, base, sizeof image, sizeof image, 1};
  image.segments[1].p_type = PT_DYNAMIC;
  image.segments[1].p_vaddr = base + offsetof(Image, dynamic);
  image.dynamic[0] = {DT_SYMTAB, {base + added + offsetof(Image, symbols)}};
  image.dynamic[1] = {DT_STRTAB, {base + added + offsetof(Image, names)}};
  image.dynamic[2] = {DT_HASH, {base + added + offsetof(Image, hash)}};
  image.symbols[1] = {1, STT_FUNC, 0, 1, base + offsetof(Image, function), 1};
}

TEST(LoadedImage, FindsASymbolWhereverTheImageWasLinked) {
  Image image;
  const auto place = reinterpret_cast<uintptr_t>(&image);
  constexpr uintptr_t kGvisorsVdso = 0xffffffffff700000;
  for (const uintptr_t base : {uintptr_t{0}, place, place - 0x10000, place + 0x10000, kGvisorsVdso}) {
    for (const uintptr_t added : {uintptr_t{0}, place - base}) {
      link_at(image, base, added);
      EXPECT_EQ(LoadedImage(place).find("answer"), &image.function) << std::hex << base << " + " << added;
    }
  }
}

}  // namespace
}  // namespace gyre
