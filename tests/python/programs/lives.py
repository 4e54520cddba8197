"""Runs the function that its first argument names."""
import ctypes
import os
import signal
import sys
import threading
import time

from work import burn, native


def before():
    burn(60)


def after():
    burn(60)


def forks():
    def fork():
        before()
        if os.fork() == 0:
            before()  # which the parent has named
            after()
            time.sleep(0.3)
            os._exit(0)
        os.wait()

    thread = threading.Thread(target=fork)
    thread.start()
    thread.join()


def is_killed():
    before()
    os.kill(os.getpid(), signal.SIGKILL)


def sleeper():
    time.sleep(0.4)


def waits():
    threads = [threading.Thread(target=sleeper) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_library():
    native.native_burn(20)


def rests():
    time.sleep(0.02)


def alternates():
    for _ in range(10):
        in_library()
        burn(20)
        rests()


def marks():
    native.native_marker()


def calls_bare_code():
    ctypes.CDLL(native._name.replace('libnative', 'libbare')).bare_call(ctypes.CFUNCTYPE(None)(before))


def fills_the_table():
    code = compile('bytearray(1000)', '', 'exec')
    for number in range(9000):
        exec(code.replace(co_filename=f'{number:0500}.py'))
    after()


def serves():
    def serve():
        while True:
            before()

    threading.Thread(target=serve, daemon=True).start()
    print('ready', flush=True)
    sys.stdin.read()


def leaves_daemons():
    for _ in range(3):
        threading.Thread(target=native.native_burn, args=(10_000,), daemon=True).start()
    before()


def descend(depth):
    if depth > 0:
        return descend(depth - 1)
    # Longer than the 100 ms for which a deep stack on the way down can hold up the samples.
    before()
    before()
    before()


def is_very_deep():
    sys.setrecursionlimit(10 ** 6)
    descend(int(sys.argv[2]))


def is_corrupt():
    """The word at the given offset in the thread's state points to bad memory for a while."""
    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
    word = ctypes.pythonapi.PyThreadState_Get() + int(sys.argv[2])
    ctypes.PyDLL(native._name).native_corrupt(ctypes.c_void_p(word))
    after()


globals()[sys.argv[1]]()
