<?php
// Prints the nanoseconds that a native allocation takes under 40 frames. Run it with USE_ZEND_ALLOC=0.
const ROUNDS = 50000;

function descend(int $depth, int $size): int {
    if ($depth > 0) return descend($depth - 1, $size);
    $start = hrtime(true);
    for ($i = 0; $i < ROUNDS; $i++) str_repeat('x', $size);
    return intdiv(hrtime(true) - $start, ROUNDS);
}

echo descend(37, 1000), "\n";
