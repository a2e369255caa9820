package com.acme.shop;

import java.io.File;
import java.nio.file.Files;
import java.security.SecureRandom;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import javax.net.ssl.SSLContext;

public final class Main {
    private static final List<Thread> THREADS = new ArrayList<>();
    private static final AtomicInteger DRAWN = new AtomicInteger();

    public static Object id() {
        return UUID.randomUUID();
    }

    public static Object drawMany() {
        double sum = 0;
        for (int i = 0; i < 20_000; i++) {
            sum += Math.random();
        }
        return sum;
    }

    public static Object harmless() throws Exception {
        File.createTempFile("action", null).delete();
        Files.delete(Files.createTempFile("action", null));
        SSLContext.getDefault().createSSLEngine();
        return new Random(42).nextInt();
    }

    public static Object hostName() {
        return System.getenv("HOSTNAME");
    }

    public static Object surroundings() {
        ClassLoader loader = Main.class.getClassLoader();
        return Thread.activeCount() + " " + loader.getResource("org/objectweb/asm/ClassReader.class");
    }

    /** Starts a thread for each kind of generator, and returns when each has drawn once or waits to. */
    public static Object drawInThreads() throws Exception {
        Runnable[] draws = {
            Math::random, UUID::randomUUID, () -> new Random().nextInt(), () -> new SplittableRandom().nextInt(),
            () -> ThreadLocalRandom.current().nextInt(), () -> new SecureRandom().nextInt(),
        };
        for (Runnable draw : draws) {
            start(() -> {
                draw.run();
                DRAWN.incrementAndGet();
            });
        }
        for (Thread thread : THREADS) {
            for (int i = 0; i < 2000 && thread.isAlive() && thread.getState() != Thread.State.WAITING; i++) {
                thread.join(5);
            }
        }
        return DRAWN;
    }

    /** Starts threads that draw without pause, and compete for the generators' locks. */
    public static Object drawAllTheTime() throws Exception {
        Random shared = new Random();
        SecureRandom sha1 = SecureRandom.getInstance("SHA1PRNG");
        Runnable[] draws = {shared::nextGaussian, sha1::nextInt, UUID::randomUUID};
        for (int i = 0; i < 2 * draws.length; i++) {
            Runnable draw = draws[i / 2];
            start(() -> {
                while (DRAWN.get() == 0) {
                    draw.run();
                    Thread.yield();
                }
            });
        }
        return "started";
    }

    public static Object bufferedBytes() throws Exception {
        Object shared = Twins.field("sun.security.provider.NativePRNG", "INSTANCE").get(null);
        return Twins.field(shared.getClass().getName(), "buffered").get(shared);
    }

    public static Object stop() throws Exception {
        DRAWN.incrementAndGet();
        return join();
    }

    public static Object join() throws Exception {
        for (Thread thread : THREADS) {
            thread.join();
        }
        return DRAWN;
    }

    private static void start(Runnable task) {
        Thread thread = new Thread(task);
        THREADS.add(thread);
        thread.start();
    }
}
