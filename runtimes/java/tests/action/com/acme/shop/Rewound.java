package com.acme.shop;

import java.lang.reflect.Field;
import java.security.SecureRandom;
import java.util.SplittableRandom;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;

/** Each method puts the JDK's state back to one value and then draws, so only the agent can make its result change. */
public final class Rewound {
    private static final ExecutorService OTHER = Executors.newSingleThreadExecutor(Rewound::daemon);

    private static Thread daemon(Runnable task) {
        Thread thread = new Thread(task);
        thread.setDaemon(true);
        return thread;
    }

    public static Object thisThread() throws Exception {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        Twins.field("java.lang.Thread", "threadLocalRandomSeed").setLong(Thread.currentThread(), 1);
        return random.nextLong();
    }

    public static Object otherThread() throws Exception {
        return OTHER.submit((Callable<Object>) Rewound::thisThread).get();
    }

    public static Object newSplittable() throws Exception {
        ((AtomicLong) Twins.field("java.util.SplittableRandom", "defaultGen").get(null)).set(1);
        return new SplittableRandom().nextLong();
    }

    public static Object newSha1() throws Exception {
        Object seeder = Twins.field("sun.security.provider.SecureRandom$SeederHolder", "seeder").get(null);
        Twins.field("sun.security.provider.SecureRandom", "state").set(seeder, new byte[20]);
        Twins.field("sun.security.provider.SecureRandom", "remCount").setInt(seeder, 0);
        return SecureRandom.getInstance("SHA1PRNG").nextLong();
    }

    /** All else that is not secure follows from these, so they have to be new in a clone. */
    public static Object agentsSeeds() throws Exception {
        Field seeds = Twins.field("fireworks.agent.Generators", "SEEDS");
        return Twins.field("fireworks.agent.Generators", "salt").get(null) + " " + seeds.get(null);
    }
}
