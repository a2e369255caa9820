package fireworks.agent;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.RunnableScheduledFuture;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** Finds work that activations have left to be done once. What is there when this is made belongs to the server. */
final class PendingWork {
    private static final long PATIENCE = TimeUnit.SECONDS.toNanos(2);
    private static final Integer TIMER_TASK_SCHEDULED = 1;

    // Methods and not threads, since a server may start more threads that wait in the same place.
    private final Set<String> serversMethods = new HashSet<>();
    private final Set<Object> serversTasks = Collections.newSetFromMap(new IdentityHashMap<Object, Boolean>());

    PendingWork() throws IllegalAccessException {
        for (Map.Entry<Thread, StackTraceElement[]> thread : Thread.getAllStackTraces().entrySet()) {
            serversTasks.addAll(tasks(thread.getKey()));
            for (StackTraceElement line : thread.getValue()) {
                serversMethods.add(method(line));
            }
        }
    }

    /** Describes work that has not ended in good time, or returns null. */
    String await() throws IllegalAccessException, InterruptedException {
        long start = System.nanoTime();
        String found;
        // A task that has left its queue and not yet started is in neither place, so one look is not enough.
        for (int clear = 0; clear < 2; clear = found == null ? clear + 1 : 0) {
            Thread.sleep(20);
            found = find();
            if (found != null && System.nanoTime() - start > PATIENCE) {
                return found;
            }
        }
        return null;
    }

    String find() throws IllegalAccessException {
        for (Map.Entry<Thread, StackTraceElement[]> entry : Thread.getAllStackTraces().entrySet()) {
            Thread thread = entry.getKey();
            if (!serversTasks.containsAll(tasks(thread))) {
                return "an activation has left a task scheduled on the thread " + thread.getName();
            }
            // Libraries keep daemon threads of their own for housekeeping, which never ends.
            boolean anyCodeCounts = !thread.isDaemon() || thread instanceof ForkJoinWorkerThread || pool(thread) != null;
            for (StackTraceElement line : entry.getValue()) {
                String name = line.getClassName();
                if (!Draws.isJdk(name) && !serversMethods.contains(method(line)) && (anyCodeCounts || Draws.isOwn(name))) {
                    return "an activation has left the thread " + thread.getName() + " at work in " + Draws.describe(line);
                }
            }
        }
        return null;
    }

    /** Lists what the thread's Timer or executor is to run once. */
    private static List<Object> tasks(Thread thread) throws IllegalAccessException {
        List<Object> tasks = new ArrayList<>();
        if (thread.getClass().getName().equals("java.util.TimerThread")) {
            Object queue = Jdk.read(thread, "queue");
            synchronized (queue) {
                for (Object task : (Object[]) Jdk.read(queue, "queue")) {
                    if (task != null && Jdk.read(task, "period").equals(0L)
                            && TIMER_TASK_SCHEDULED.equals(Jdk.read(task, "state"))) {
                        tasks.add(task);
                    }
                }
            }
        }
        ThreadPoolExecutor pool = pool(thread);
        for (Object task : pool == null ? new Object[0] : pool.getQueue().toArray()) {
            RunnableScheduledFuture<?> timed = task instanceof RunnableScheduledFuture ? (RunnableScheduledFuture<?>) task : null;
            if (timed == null || !timed.isPeriodic() && !timed.isCancelled()) {
                tasks.add(task);
            }
        }
        return tasks;
    }

    private static ThreadPoolExecutor pool(Thread thread) throws IllegalAccessException {
        // From Java 19 on, a thread's task is in its holder.
        Object holder = Jdk.read(thread, "holder");
        Object task = holder == null ? Jdk.read(thread, "target") : Jdk.read(holder, "task");
        boolean isWorker = task != null && task.getClass().getName().equals("java.util.concurrent.ThreadPoolExecutor$Worker");
        return isWorker ? (ThreadPoolExecutor) Jdk.read(task, "this$0") : null;
    }

    private static String method(StackTraceElement line) {
        return line.getClassName() + "." + line.getMethodName();
    }
}
