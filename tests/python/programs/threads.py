"""Runs the function that its first argument names."""
import concurrent.futures
import ctypes
import queue
import sys
import threading
import time

from work import burn, native


def run_all(*threads):
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


class Subclass(threading.Thread):
    def __init__(self, name, attributes):
        for number in range(attributes):
            setattr(self, f'attribute_{number}', number)
        super().__init__(name=name, target=burn, args=[30])


def renames_itself():
    burn(10)
    threading.current_thread().name = 'renamed'
    burn(100)


def names():
    with_dictionary = threading.Thread(name='with a dictionary', target=burn, args=[30])
    vars(with_dictionary)[1] = 'a key that is no string'  # type: ignore[index]
    run_all(threading.Thread(name='longer than the kernel allows', target=burn, args=[30]),
            threading.Thread(name='größe 线程', target=burn, args=[30]),
            threading.Thread(name='without the GIL', target=native.native_burn, args=[30]),
            threading.Thread(name='asleep', target=time.sleep, args=[0.5]),
            threading.Thread(target=renames_itself),
            with_dictionary, Subclass('few attributes', 2), Subclass('many attributes', 50))


def serves():
    threading.Thread(name='pool-idle', target=threading.Event().wait, daemon=True).start()
    threading.Thread(name='pool-busy', target=burn, args=[100_000], daemon=True).start()
    threading.Thread(name='other', target=burn, args=[100_000], daemon=True).start()
    print('ready', flush=True)
    sys.stdin.read()


def holds_running():
    ctypes.PyDLL(native._name).native_burn(60)


def holds_asleep():
    ctypes.PyDLL(None).usleep(60_000)


def lets_go():
    native.native_burn(60)


def contends():
    """Prints for how many milliseconds each of two functions has had the GIL."""
    held = {holds_running: 0.0, holds_asleep: 0.0}
    done = threading.Event()

    def hog():
        for _ in range(5):
            for function in held:
                start = time.monotonic()
                function()
                held[function] += 1000 * (time.monotonic() - start)
                lets_go()
        done.set()

    def needs_gil():
        while not done.is_set():
            time.sleep(0.001)

    run_all(threading.Thread(name='victim', target=needs_gil), threading.Thread(name='hog', target=hog))
    print(*held.values())


# The hold is long, since a free-threaded build yields its CPU many times before it waits for a lock.
def takes_turns(lock):
    with lock:
        time.sleep(0.6)


def takes_turns_again(lock):
    with lock:  # the second kind
        time.sleep(0.6)


def waits():
    """Has two threads wait in each way, and one more for an event of its own."""
    jobs: queue.Queue = queue.Queue()
    lock, recursive = threading.Lock(), threading.RLock()
    pool = concurrent.futures.ThreadPoolExecutor(2, 'executor')
    list(pool.map(threading.Barrier(2).wait, [None, None]))
    for _ in range(2):
        threading.Thread(name='consumer', target=jobs.get, daemon=True).start()
        threading.Thread(name='lonely', target=threading.Event().wait, daemon=True).start()
    run_all(*(threading.Thread(name='locker', target=takes_turns, args=[lock]) for _ in range(2)),
            *(threading.Thread(name='recursive', target=takes_turns_again, args=[recursive])
              for _ in range(2)))
    run_all(threading.Thread(name='slow', target=time.sleep, args=[0.3]))


globals()[sys.argv[1]]()
