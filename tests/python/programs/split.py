"""Spends CPU time on known lines of two threads. Prints each as: thread, function, line, milliseconds."""
import collections
import sys
import threading
import time

ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 50
# For each thread, on a very slow CPU.
MOST_SECONDS = float(sys.argv[2]) if len(sys.argv) > 2 else float('inf')
spent: 'collections.Counter[tuple]' = collections.Counter()


def note(start):
    """Gives the time since `start` to the line before the caller's."""
    now = time.thread_time_ns()
    caller = sys._getframe(1)
    spent[threading.current_thread().name, caller.f_code.co_name, caller.f_lineno - 1] += now - start
    return time.thread_time_ns()


def count(limit):
    total = 0
    for number in range(limit):
        total += number * number % 7
    return total


def parse(scale):
    start = time.thread_time_ns()
    count(20_000 * scale)
    start = note(start)
    sum(range(150_000))
    note(start)


def render(scale):
    start = time.thread_time_ns()
    count(60_000 // scale)
    start = note(start)
    sorted(range(20_000), key=str)
    note(start)


def work(scale):
    for _ in range(ROUNDS):
        parse(scale)
        render(scale)
        if time.thread_time() > MOST_SECONDS:
            break


threads = [threading.Thread(target=work, name=name, args=[scale])
           for name, scale in (('first', 1), ('second', 4))]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
for key, nanoseconds in spent.items():
    print(*key, nanoseconds / 1e6)
