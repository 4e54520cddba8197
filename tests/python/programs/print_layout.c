// Prints the offsets that gyre's Layout must have, from the headers of one version of CPython.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <assert.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#include <stdio.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))
#if SINCE(14)
#include <internal/pycore_interpframe.h>
#elif SINCE(11)
#include <internal/pycore_frame.h>
#endif

#define VALUE(name, value) printf("%s %zu\n", #name, (size_t)(value))
#define FIELD(name, type, field) VALUE(name, offsetof(type, field))

static void print_threads(void) {
  FIELD(runtime.finalizing, _PyRuntimeState, _finalizing);
  FIELD(runtime.interpreters, _PyRuntimeState, interpreters.head);
  FIELD(interpreter.next, PyInterpreterState, next);
  FIELD(thread.next, PyThreadState, next);
  FIELD(thread.pthread, PyThreadState, thread_id);
#if SINCE(11)
  FIELD(interpreter.threads, PyInterpreterState, threads.head);
  FIELD(thread.tid, PyThreadState, native_thread_id);
  FIELD(thread.chunk, PyThreadState, datastack_chunk);
  static_assert(offsetof(PyThreadState, datastack_top) == offsetof(PyThreadState, datastack_chunk) + 8, "");
#else
  FIELD(interpreter.threads, PyInterpreterState, tstate_head);
#endif
#if SINCE(13)
  FIELD(thread.frame, PyThreadState, current_frame);
#elif SINCE(11)
  FIELD(thread.frame, PyThreadState, cframe);
  FIELD(cframe.frame, _PyCFrame, current_frame);
  FIELD(cframe.previous, _PyCFrame, previous);
#else
  FIELD(thread.frame, PyThreadState, frame);
#endif
}

static void print_frames(void) {
#if SINCE(11)
  FIELD(frame.previous, _PyInterpreterFrame, previous);
  FIELD(frame.owner, _PyInterpreterFrame, owner);
#else
  FIELD(frame.previous, PyFrameObject, f_back);
  FIELD(frame.code, PyFrameObject, f_code);
  FIELD(frame.instruction, PyFrameObject, f_lasti);
#endif
#if !SINCE(10)
  FIELD(frame.stack, PyFrameObject, f_stacktop);
#elif !SINCE(11)
  FIELD(frame.stack, PyFrameObject, f_stackdepth);
#endif
#if SINCE(13)
  FIELD(frame.code, _PyInterpreterFrame, f_executable);
  FIELD(frame.instruction, _PyInterpreterFrame, instr_ptr);
#elif SINCE(11)
  FIELD(frame.code, _PyInterpreterFrame, f_code);
  FIELD(frame.instruction, _PyInterpreterFrame, prev_instr);
#endif
#if SINCE(14)
  VALUE(first_entry_owner, FRAME_OWNED_BY_INTERPRETER);
#elif SINCE(12)
  VALUE(first_entry_owner, FRAME_OWNED_BY_CSTACK);
#endif
}

static void print_code(void) {
  FIELD(code.file, PyCodeObject, co_filename);
  FIELD(code.first_line, PyCodeObject, co_firstlineno);
#if SINCE(11)
  FIELD(code.name, PyCodeObject, co_qualname);
  FIELD(code.instructions, PyCodeObject, co_code_adaptive);
#else
  FIELD(code.name, PyCodeObject, co_name);
#endif
#if SINCE(10)
  FIELD(code.lines, PyCodeObject, co_linetable);
#else
  FIELD(code.lines, PyCodeObject, co_lnotab);
#endif
#if SINCE(12)
  FIELD(code.serial, PyCodeObject, co_version);
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
  FIELD(code.copies, PyCodeObject, co_tlbc);
  FIELD(frame.copy_index, _PyInterpreterFrame, tlbc_index);
#endif
}

static void print_objects(void) {
  FIELD(object.type, PyObject, ob_type);
  FIELD(object.size, PyVarObject, ob_size);
  FIELD(type.name, PyTypeObject, tp_name);
  FIELD(type.flags, PyTypeObject, tp_flags);
  FIELD(bytes.data, PyBytesObject, ob_sval);
  FIELD(string.length, PyASCIIObject, length);
  static_assert(offsetof(PyASCIIObject, hash) == offsetof(PyASCIIObject, length) + 8, "");
  FIELD(string.state, PyASCIIObject, state);
  VALUE(string.ascii_data, sizeof(PyASCIIObject));
  VALUE(string.data, sizeof(PyCompactUnicodeObject));
  PyASCIIObject string;
  memset(&string, 0, sizeof string);
  string.state.kind = 1;
  unsigned state = 0;
  memcpy(&state, &string.state, sizeof state);
  VALUE(string.kind_shift, __builtin_ctz(state));
}

int main(void) {
  print_threads();
  print_frames();
  print_code();
  print_objects();
  return 0;
}
