"""Compiles, runs and drops functions for some CPU seconds, so that their addresses are used again and again.

The function that via_N calls has N in its name, in its file or in its line, and is otherwise like the last.
"""
import sys
import time


def via_0(function):
    function()


def via_1(function):
    function()


def via_2(function):
    function()


def run(name, file, blank_lines, via):
    scope: dict = {}
    source = f'def {name}():' + '\n' * blank_lines + '\n    sum(range(20000))'
    exec(compile(source, f'{file}.py', 'exec'), scope)
    via(scope.pop(name))


end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    vias = list(enumerate((via_0, via_1, via_2))) * 5
    for number, via in vias:
        run(f'name_{number}', 'same', 0, via)
    for number, via in vias:
        run('by_file', f'file_{number}', 0, via)
    for number, via in vias:
        run('by_line', 'same', number, via)
