package fireworks.agent;

import java.io.Closeable;
import java.io.IOException;
import java.lang.instrument.Instrumentation;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/** Closes the connections that the JDK's two HTTP clients keep for later requests. Neither has an interface for that. */
final class IdleConnections {
    private IdleConnections() {}

    static void close(Instrumentation jvm) {
        try {
            for (Class<?> loaded : jvm.getAllLoadedClasses()) {
                if (loaded.getName().equals("sun.net.www.http.KeepAliveCache")) {
                    Jdk.open(jvm, loaded);
                    closeCache(Jdk.field("sun.net.www.http.HttpClient", "kac").get(null));
                }
            }
            for (Thread thread : Thread.getAllStackTraces().keySet()) {
                if (thread.getClass().getName().equals("jdk.internal.net.http.HttpClientImpl$SelectorManager")) {
                    Jdk.open(jvm, thread.getClass());
                    closePools(Jdk.read(thread, "owner"));
                    // A channel's socket is only closed once its selector has let go of it.
                    method(thread, "wakeupSelector").invoke(thread);
                }
            }
        } catch (ReflectiveOperationException | IOException | RuntimeException otherRelease) {
            // The guest's agent finds a connection that is still open, and judges it.
            System.err.println("fireworks: cannot close the idle connections of this JVM's HTTP clients: " + otherRelease);
        }
    }

    private static void closeCache(Object cache) throws ReflectiveOperationException {
        for (Object entry : drain(cache, "cacheLock", (Map<?, ?>) cache)) {
            Object client = Jdk.read(entry, "hc");
            Jdk.find("sun.net.www.http.HttpClient").getMethod("closeServer").invoke(client);
        }
    }

    private static void closePools(Object client) throws ReflectiveOperationException, IOException {
        Object pool = Jdk.read(client, "connections");
        // Their entries in the pool's list of expiries only close them again.
        for (String name : new String[] {"plainPool", "sslPool"}) {
            for (Object connection : drain(pool, "stateLock", (Map<?, ?>) Jdk.read(pool, name))) {
                ((Closeable) connection).close();
            }
        }
        for (Object http2 : ((Map<?, ?>) Jdk.read(Jdk.read(client, "client2"), "connections")).values().toArray()) {
            if (((Map<?, ?>) Jdk.read(http2, "streams")).isEmpty()) {
                method(http2, "shutdown", Throwable.class).invoke(http2, new IOException("closed for a snapshot"));
            }
        }
    }

    /** Empties a map of lists. Older releases guard it with its owner's monitor, and newer ones with a lock. */
    private static List<Object> drain(Object owner, String lockName, Map<?, ?> lists) throws IllegalAccessException {
        Object theirs = Jdk.read(owner, lockName);
        Lock lock = theirs == null ? new ReentrantLock() : (Lock) theirs;
        List<Object> members = new ArrayList<>();
        lock.lock();
        try {
            synchronized (owner) {
                for (Object list : lists.values()) {
                    members.addAll((Collection<?>) list);
                }
                lists.clear();
            }
        } finally {
            lock.unlock();
        }
        return members;
    }

    private static Method method(Object object, String name, Class<?>... types) throws NoSuchMethodException {
        Method method = object.getClass().getDeclaredMethod(name, types);
        method.setAccessible(true);
        return method;
    }
}
