import java.io.InputStream;
import java.lang.reflect.Method;
import java.util.function.LongUnaryOperator;

/** For so many seconds it loads and unloads classes, has its code deoptimised, and overflows its stack. */
public class Turmoil {
  // The two are loaded in turn, and so take each other's memory. Each is only ever called by its own caller.
  public static class Left {
    public static long left(long value) {
      for (int i = 0; i < 100_000; i++) value = value * 31 + i;
      return value;
    }
  }

  public static class Rite {
    public static long rite(long value) {
      for (int i = 0; i < 100_000; i++) value = value * 31 + i;
      return value;
    }
  }

  static class Loader extends ClassLoader {
    Method load(String name, String method) throws Exception {
      try (InputStream in = Turmoil.class.getResourceAsStream(name + ".class")) {
        byte[] bytes = in.readAllBytes();
        return defineClass(name, bytes, 0, bytes.length).getMethod(method, long.class);
      }
    }
  }

  static long callLeft() throws Exception {
    return (Long) new Loader().load("Turmoil$Left", "left").invoke(null, 1L);
  }

  static long callRite() throws Exception {
    return (Long) new Loader().load("Turmoil$Rite", "rite").invoke(null, 1L);
  }

  static int descend(int depth) {
    return descend(depth + 1) + 1;
  }

  static long apply(LongUnaryOperator operator) {
    long sum = 0;
    for (int i = 0; i < 100_000; i++) sum += operator.applyAsLong(i);
    return sum;
  }

  public static void main(String[] arguments) throws Exception {
    LongUnaryOperator[] operators = {x -> x + 1, x -> x * 2, x -> x % 7};
    long[] sums = {5_000_050_000L, 9_999_900_000L, 299_995L};
    long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000L;
    for (int round = 0; System.nanoTime() < end || round < 40; round++) {
      long left = callLeft();
      if (round % 4 == 0) System.gc();
      if (callRite() != left) throw new AssertionError("the classes disagree");
      int which = round / 10 % operators.length;
      if (apply(operators[which]) != sums[which]) throw new AssertionError("a wrong sum");
      try {
        descend(0);
        throw new AssertionError("no overflow");
      } catch (StackOverflowError expected) {
        continue;
      }
    }
    System.out.println("ok");
  }
}
