"""What the other programs share."""
import ctypes
import os
import time

native = ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libnative.so'))


def burn(milliseconds):
    end = time.thread_time() + milliseconds / 1000
    while time.thread_time() < end:
        total = 0
        for number in range(500):
            total += number
