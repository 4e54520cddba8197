#pragma once

// For call_stub.S and call_stub.h: the size of the stack, and offsets in the StubHeader above it.
// NOLINTBEGIN(modernize-macro-to-enum)
#define GYRE_STUB_STACK_SIZE 0x40000
#define GYRE_STUB_FIRST_CALL 0
#define GYRE_STUB_IS_DONE 8
#define GYRE_STUB_TIMEOUT 16
#define GYRE_STUB_VECTORS 64
// NOLINTEND(modernize-macro-to-enum)
