import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.concurrent.locks.ReentrantLock;

/** Spends known CPU times in three methods, and then waits for a monitor and for a lock. Given an argument, it first waits for a line. */
public class Split {
  static final ThreadMXBean clock = ManagementFactory.getThreadMXBean();
  static final ReentrantLock lock = new ReentrantLock();
  static long result;

  static long step(long value) {
    return value * 31 + (value >> 7) ^ value * value;
  }

  static long mix(long value) {
    for (int i = 0; i < 20_000; i++) value = step(value);
    return value;
  }

  static void burn(int milliseconds) {
    long end = clock.getCurrentThreadCpuTime() + milliseconds * 1_000_000L;
    while (clock.getCurrentThreadCpuTime() < end) {
      for (int i = 0; i < 10; i++) result = mix(result + 1);
    }
  }

  static void parse() {
    burn(600); // parses
  }

  static void compute() {
    burn(400);
  }

  static void render() {
    burn(200);
  }

  static void enterMonitor() {
    synchronized (Split.class) {
      result++;
    }
  }

  static void takeLock() {
    lock.lock();
  }

  static void holdUp(Runnable waiter) throws InterruptedException {
    Thread thread = new Thread(waiter, "waiter");
    synchronized (Split.class) {
      lock.lock();
      thread.start();
      Thread.sleep(300);
      lock.unlock();
    }
    thread.join();
  }

  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    if (arguments.length > 0) System.in.read();
    parse();
    compute();
    render();
    holdUp(Split::enterMonitor);
    holdUp(Split::takeLock);
  }
}
