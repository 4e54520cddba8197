// The definitions of json::Value and json::Document.
#pragma once

// clang-format off
#include "json/reader.h"  // It has to come before RapidJSON's own headers.

#include <rapidjson/document.h>
// clang-format on
