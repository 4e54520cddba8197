"""Works under 40 Python frames, and prints what that took. For bench/compare.

usage: deep.py job        milliseconds on the clock for a fixed amount of work
       deep.py stacks     nanoseconds of CPU time for each stack that gyre takes of a marker
"""
import sys
import time

from work import native

STACKS = 100_000


def job():
    start = time.perf_counter()
    total = 0
    for number in range(20_000_000):
        total += number
    return 1000 * (time.perf_counter() - start)


def stacks():
    start = time.thread_time_ns()
    native.native_markers(STACKS)
    return (time.thread_time_ns() - start) / STACKS


# Each level is a function of its own, as in a real program.
callee = {'job': job, 'stacks': stacks}[sys.argv[1]]
for level in range(38):
    scope = {'callee': callee}
    exec(f'def level_{level}():\n    return callee()', scope)
    callee = scope[f'level_{level}']
print(callee())
