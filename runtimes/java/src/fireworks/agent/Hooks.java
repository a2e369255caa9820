package fireworks.agent;

import java.util.Random;

/** What the JDK's rewritten generators call. In a clone, a draw pays for little more than reading the phase. */
public final class Hooks {
    private static final WeakSet GENERATED_SEEDS = new WeakSet();

    private Hooks() {}

    public static void loading(ClassLoader loader, String name) {
        if (Gate.phase == Gate.LOADING && !Jdk.owns(loader)) {
            Draws.loading(name.replace('/', '.'));
        }
    }

    public static void pass(Object generator) {
        Gate.pass();
    }

    public static void draw(Object generator) {
        if (Gate.pass() == Gate.LOADING && Draws.hasBudget()) {
            Draws.traceUnlessSeeded(generator);
        }
    }

    public static void secureDraw(Object generator) {
        if (Gate.pass() == Gate.LOADING) {
            Draws.traceSecure();
        }
    }

    /** Shifts the sequence of every thread, present or future, so that no thread's own seed has to be found. */
    public static long threadLocalSeed(long seed) {
        if (Gate.pass() == Gate.LOADING && Draws.hasBudget()) {
            Draws.traceOnBudget();
        }
        return seed + Generators.salt;
    }

    /** A subclass of Random that overrides setSeed gets its default seed from here. */
    public static long salted(long seed) {
        Gate.pass();
        return seed + Generators.salt;
    }

    /** A clone reseeds each new generator, so the static seeders that it was made from do not matter. */
    public static void unseeded(Object generator) {
        int phase = Gate.pass();
        if (phase == Gate.LOADING) {
            Generators.UNSEEDED.add(generator);
        } else if (phase == Gate.CLONE) {
            Generators.renew(generator);
        }
    }

    public static void seeded(Object generator, long seed) {
        if (Gate.pass() != Gate.LOADING) {
            return;
        }
        Generators.UNSEEDED.remove(generator);
        if (generator instanceof Random && !Jdk.owns(generator.getClass().getClassLoader())) {
            Strangers.SUBCLASSED.add(generator);
        }
        if (isTheTime(seed)) {
            Draws.traceSecure();
        }
    }

    /** Whoever seeds from a clock wants another sequence in each process. */
    private static boolean isTheTime(long seed) {
        long millisAgo = System.currentTimeMillis() - seed;
        long nanosAgo = System.nanoTime() - seed;
        return millisAgo >= 0 && millisAgo < 1_000 || nanosAgo >= 0 && nanosAgo < 1_000_000_000;
    }

    public static void derived(Object child, Object parent) {
        if (Gate.phase != Gate.CLONE && Generators.UNSEEDED.contains(parent)) {
            unseeded(child);
        }
    }

    public static void madeEngine(Object engine) {
        if (Gate.pass() == Gate.LOADING) {
            Strangers.madeEngine(engine.getClass());
        }
    }

    public static byte[] generatedSeed(byte[] seed) {
        if (Gate.pass() == Gate.LOADING) {
            GENERATED_SEEDS.add(seed);
        }
        return seed;
    }

    /** SHA1PRNG repeats its sequence if it gets a seed before its first draw, and some programs derive keys that way. */
    public static void sha1Seeded(Object engine, byte[] seed) {
        if (Gate.pass() == Gate.LOADING && GENERATED_SEEDS.contains(seed)) {
            Generators.UNSEEDED.add(engine);
        }
    }

    /** An engine that has no seed yet gets it from the kernel, and so never uses the JDK's static seeder. */
    public static void sha1Draw(Object engine) {
        if (Gate.pass() != Gate.OFF && Generators.lacksSeed(engine)) {
            Generators.renew(engine);
            unseeded(engine);
        }
    }
}
