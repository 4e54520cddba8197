"""Reaches burn() in each way that Python has of calling a function."""
import asyncio
import ctypes
import importlib

from work import burn, native


def called_back():
    burn(40)
    native.native_burn(40)


def through_library():
    native.native_call(ctypes.CFUNCTYPE(None)(called_back))


def key(item):
    burn(20)
    return item


def through_builtin():
    return sorted([2, 1], key=key)


def inner_generator():
    try:
        yield burn(40)
    except KeyError:
        yield burn(40)


def outer_generator():
    yield from inner_generator()


def through_generators():
    generator = outer_generator()
    next(generator)
    generator.throw(KeyError())


async def inner_coroutine():
    await asyncio.sleep(0)
    burn(40)


async def outer_coroutine():
    await inner_coroutine()


def through_comprehension():
    return [burn(20) for _ in range(2)]


class Shop:
    def __init__(self):
        burn(1)


def through_constructor():
    for _ in range(60):  # often enough for the interpreter to specialise the call
        Shop()


def größe():
    burn(40)


def 函数():
    größe()


def recurse(depth):
    return recurse(depth - 1) if depth > 1 else burn(40)


def goes_back():
    return max(  # the call comes after its arguments, so the line table steps back to here
        range(20),
        key=lambda item: burn(2) or item,
    )


through_library()
through_builtin()
through_generators()
asyncio.run(outer_coroutine())
through_comprehension()
through_constructor()
importlib.import_module('imported')
函数()
recurse(400)
goes_back()
