/** Prints the nanoseconds that a native allocation takes under 40 frames. */
public class Deep {
  static final int ROUNDS = 200_000;
  static sun.misc.Unsafe unsafe;

  static long descend(int depth) {
    if (depth > 0) return descend(depth - 1) + 1;
    long start = System.nanoTime();
    for (int i = 0; i < ROUNDS; i++) unsafe.freeMemory(unsafe.allocateMemory(1000));
    return (System.nanoTime() - start) / ROUNDS;
  }

  public static void main(String[] arguments) throws Exception {
    java.lang.reflect.Field field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
    field.setAccessible(true);
    unsafe = (sun.misc.Unsafe) field.get(null);
    System.out.println(descend(38) - 38);
  }
}
