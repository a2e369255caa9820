package fireworks.agent;

import java.util.concurrent.TimeUnit;

/** Stops each thread that wants to draw, from just before the snapshot until a clone has reseeded. */
final class Gate {
    static final int OFF = 0;
    static final int LOADING = 1;
    static final int CLOSED = 2;
    static final int CLONE = 3;
    private static final int PATIENCE_SECONDS = 10;

    static volatile int phase = OFF;
    /** The agent's thread, once the action's hooks have run on it. Its draws are neither stopped nor traced. */
    static volatile Thread keeper;
    /** What that thread is told in place of the phase. */
    static int keepersPhase = LOADING;

    private static final Object LOCK = new Object();
    // Thread.getAllStackTraces would leave out virtual threads.
    private static final WeakSet VISITORS = new WeakSet();
    private static volatile Thread lastVisitor;

    private Gate() {}

    /** Waits while the gate is closed, and returns the phase. */
    static int pass() {
        return pass(phase);
    }

    static int pass(int now) {
        return now == CLONE || now == OFF ? now : visit();
    }

    private static int visit() {
        Thread thread = Thread.currentThread();
        if (thread == keeper) {
            return keepersPhase;
        }
        if (thread != lastVisitor) {
            VISITORS.add(thread);
            lastVisitor = thread;
        }
        // It is read again, so that close() knows every thread that gets through.
        int now = phase;
        return now == CLOSED ? await() : now;
    }

    private static int await() {
        boolean interrupted = false;
        synchronized (LOCK) {
            while (phase == CLOSED) {
                try {
                    LOCK.wait();
                } catch (InterruptedException e) {
                    interrupted = true;
                }
            }
        }
        if (interrupted) {
            Thread.currentThread().interrupt();
        }
        return phase;
    }

    static void open(int next) {
        synchronized (LOCK) {
            phase = next;
            LOCK.notifyAll();
        }
    }

    /** Also waits for draws that have begun, since one of them could write the old state over a clone's new one. */
    static void close() throws InterruptedException, Refusal {
        phase = CLOSED;
        long start = System.nanoTime();
        for (Object visitor : VISITORS.toArray()) {
            Thread thread = (Thread) visitor;
            while (thread != keeper && isDrawing(thread)) {
                if (System.nanoTime() - start > TimeUnit.SECONDS.toNanos(PATIENCE_SECONDS)) {
                    throw new Refusal("its thread " + thread.getName() + " did not finish drawing a random value in "
                            + PATIENCE_SECONDS + " seconds. Stop that thread in a beforeCheckpoint hook");
                }
                Thread.sleep(1);
            }
        }
    }

    private static boolean isDrawing(Thread thread) {
        StackTraceElement[] stack = thread.getStackTrace();
        for (int i = 0; i < stack.length; i++) {
            if (stack[i].getClassName().equals(Gate.class.getName()) && stack[i].getMethodName().equals("await")) {
                return false;
            }
            if (Jdk.isRewritten(stack[i].getClassName())) {
                // A generator's lock may belong to a thread at the gate. There is another gate behind each such lock.
                return i > 0 || thread.getState() != Thread.State.BLOCKED;
            }
        }
        return false;
    }
}
