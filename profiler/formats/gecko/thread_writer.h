#pragma once

#include "profiler/formats/gecko/catalogue.h"
#include "profiler/model/stream.h"

namespace gyre::gecko {

// Reads one of the stream's threads, and writes the members of its object.
void write_thread(Writer& json, model::Stream& stream, uint32_t thread, FileCatalogue& file,
                  ProcessCatalogue& process);

}  // namespace gyre::gecko
