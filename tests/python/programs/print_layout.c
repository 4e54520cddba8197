// Prints the offsets that gyre's Layout must have, from the headers of one version of CPython.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <assert.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_object.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#include <stdio.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))
#if SINCE(14)
#include <internal/pycore_interpframe.h>
#elif SINCE(11)
#include <internal/pycore_frame.h>
#endif

#if SINCE(11)
#include <internal/pycore_dict.h>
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
  FIELD(frame.locals, _PyInterpreterFrame, localsplus);
#else
  FIELD(frame.previous, PyFrameObject, f_back);
  FIELD(frame.code, PyFrameObject, f_code);
  FIELD(frame.instruction, PyFrameObject, f_lasti);
  FIELD(frame.locals, PyFrameObject, f_localsplus);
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

static void print_gil(void) {
  typedef struct _gil_runtime_state Gil;
#if SINCE(12)
  FIELD(gil.place, PyInterpreterState, ceval.gil);
#else
  FIELD(gil.place, _PyRuntimeState, ceval.gil);
#endif
  FIELD(gil.owner, Gil, last_holder);
  static_assert(offsetof(Gil, locked) == offsetof(Gil, last_holder) + 8, "");
  VALUE(gil.size, sizeof(Gil));
}

static void print_dictionaries(void) {
  FIELD(type.size, PyTypeObject, tp_basicsize);
  FIELD(type.dict, PyTypeObject, tp_dictoffset);
  FIELD(dict.keys, PyDictObject, ma_keys);
  static_assert(offsetof(PyDictObject, ma_values) == offsetof(PyDictObject, ma_keys) + 8, "");
#if SINCE(11)
  FIELD(dict.shared_keys, PyHeapTypeObject, ht_cached_keys);
  FIELD(dict.first_value, PyDictValues, values);
  static_assert(offsetof(PyDictKeysObject, dk_log2_index_bytes) == 9, "");
  static_assert(offsetof(PyDictKeysObject, dk_kind) == 10 && DICT_KEYS_GENERAL == 0, "");
  static_assert(offsetof(PyDictKeysObject, dk_nentries) == 24, "");
  static_assert(offsetof(PyDictKeysObject, dk_indices) == 32, "");
#endif
#ifdef MANAGED_DICT_OFFSET
  VALUE(dict.managed, -MANAGED_DICT_OFFSET);
#elif SINCE(11)
  struct {
    void* before[4];
    PyObject object;
  } instance = {.object = {.ob_type = NULL}};
  VALUE(dict.managed, (char*)&instance.object - (char*)_PyObject_DictOrValuesPointer(&instance.object));
#endif
}

int main(void) {
  print_threads();
  print_frames();
  print_code();
  print_objects();
  print_gil();
  print_dictionaries();
  return 0;
}
