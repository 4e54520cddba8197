"""Ends with memory that known lines have allocated. With an argument, some of it is numpy's."""
import os
import sys

kept: list = [bytearray(3_000_000)]
kept.append(bytearray(5_000_000))
chain: tuple = ()
for _ in range(500_000):
    chain = (chain, None)  # small objects that stay
dropped = [(number, None) for number in range(300_000)]
del dropped
if len(sys.argv) > 1:
    numpy = __import__('numpy')
    kept.append(numpy.ones(1_000_000))
    kept.append(numpy.zeros(2_000_000) + kept[-1].sum())
print(500_000 * -(-sys.getsizeof(chain) // 16) * 16, flush=True)
os._exit(0)
