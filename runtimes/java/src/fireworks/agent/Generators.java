package fireworks.agent;

import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.security.SecureRandomSpi;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.AtomicLong;

/** Reseeds the JDK's generators. It writes their fields and takes none of their locks, which waiting threads may hold. */
final class Generators {
    /** The generators that nobody has seeded on purpose. */
    static final WeakSet UNSEEDED = new WeakSet();
    static volatile long salt;

    private static final int MANY = 1000;
    private static final AtomicLong SEEDS = new AtomicLong();
    private static final Map<Class<?>, Field[]> WORDS = new HashMap<>();
    private static DataInputStream kernel;
    private static Object[] collected;
    private static Field randomSeed;
    private static Field hasSpareGaussian;
    private static Field sha1State;
    private static Field sha1Remainder;
    static Field nativeBuffered;
    static Field drbgCounter;

    private Generators() {}

    static void start() throws IOException, ReflectiveOperationException {
        kernel = new DataInputStream(new FileInputStream("/dev/urandom"));
        randomSeed = Jdk.field("java.util.Random", "seed");
        hasSpareGaussian = Jdk.field("java.util.Random", "haveNextNextGaussian");
        sha1State = Jdk.field("sun.security.provider.SecureRandom", "state");
        sha1Remainder = Jdk.field("sun.security.provider.SecureRandom", "remCount");
        nativeBuffered = Jdk.field("sun.security.provider.NativePRNG$RandomIO", "buffered");
        if (Jdk.isRewritten("sun.security.provider.AbstractDrbg")) {
            drbgCounter = Jdk.field("sun.security.provider.AbstractDrbg", "reseedCounter");
        }
        WORDS.put(SplittableRandom.class, words(SplittableRandom.class));
        for (Class<?> algorithm : Jdk.ALGORITHMS) {
            WORDS.put(algorithm, words(algorithm));
        }
    }

    /** Returns the fields that change as a generator runs and may have any value. The field p is an index. */
    private static Field[] words(Class<?> algorithm) {
        List<Field> words = new ArrayList<>();
        for (Field field : algorithm.getDeclaredFields()) {
            boolean number = field.getType() == long.class || field.getType() == int.class;
            boolean changes = number && !Modifier.isFinal(field.getModifiers()) || field.getType() == long[].class;
            if (changes && !Modifier.isStatic(field.getModifiers()) && !field.getName().equals("p")) {
                field.setAccessible(true);
                words.add(field);
            }
        }
        return words.toArray(new Field[0]);
    }

    /** Lists what each clone has to reseed. */
    static void collect(boolean emptiesHeap) throws ReflectiveOperationException {
        adoptShared();
        if (emptiesHeap || UNSEEDED.toArray().length > MANY) {
            System.gc();
        }
        collected = UNSEEDED.toArray();
    }

    /** The JVM may have made these before the agent started. */
    static void adoptShared() throws ReflectiveOperationException {
        adopt("java.lang.Math$RandomNumberGeneratorHolder", "randomNumberGenerator");
        adopt("java.lang.StrictMath$RandomNumberGeneratorHolder", "randomNumberGenerator");
        adopt("java.util.Collections", "r");
        // From Java 17 on, all threads share its spare Gaussian value.
        adopt("java.util.concurrent.ThreadLocalRandom", "instance");
        adopt("sun.security.provider.NativePRNG", "INSTANCE");
        adopt("sun.security.provider.NativePRNG$Blocking", "INSTANCE");
        adopt("sun.security.provider.NativePRNG$NonBlocking", "INSTANCE");
    }

    private static void adopt(String owner, String name) throws ReflectiveOperationException {
        Object generator = Jdk.field(owner, name).get(null);
        if (generator != null) {
            UNSEEDED.add(generator);
        }
    }

    static void renewAll() throws IOException {
        renewSeeds();
        for (Object generator : collected) {
            renew(generator);
        }
    }

    static void renewSeeds() throws IOException {
        ByteBuffer fresh = ByteBuffer.wrap(entropy(16));
        salt = fresh.getLong();
        SEEDS.set(fresh.getLong());
    }

    static void renew(Object generator) {
        try {
            if (generator instanceof Random) {
                ((AtomicLong) randomSeed.get(generator)).set(nextSeed() >>> 16);
                hasSpareGaussian.setBoolean(generator, false);
            } else if (generator instanceof SecureRandomSpi) {
                sha1State.set(generator, entropy(20));
                sha1Remainder.setInt(generator, 0);
            } else if (nativeBuffered.getDeclaringClass().isInstance(generator)) {
                // NativePRNG combines all that it gives out with bytes from this buffer, which the kernel fills.
                nativeBuffered.setInt(generator, 0);
            } else if (drbgCounter != null && drbgCounter.getDeclaringClass().isInstance(generator)) {
                // It then reseeds at its next draw. So does the DRBG that seeds the others, from the kernel.
                drbgCounter.setInt(generator, -1);
            } else {
                renewWords(generator);
            }
        } catch (IOException | IllegalAccessException e) {
            throw new IllegalStateException("fireworks cannot reseed a " + generator.getClass().getName(), e);
        }
    }

    private static void renewWords(Object generator) throws IllegalAccessException {
        for (Field field : WORDS.get(generator.getClass())) {
            if (field.getType() == long.class) {
                field.setLong(generator, nextSeed());
            } else if (field.getType() == int.class) {
                field.setInt(generator, (int) nextSeed());
            } else {
                long[] words = (long[]) field.get(generator);
                for (int i = 0; i < words.length; i++) {
                    words[i] = nextSeed();
                }
            }
        }
    }

    static boolean lacksSeed(Object sha1) {
        try {
            return sha1State.get(sha1) == null;
        } catch (IllegalAccessException e) {
            throw new IllegalStateException(e);
        }
    }

    private static byte[] entropy(int length) throws IOException {
        byte[] bytes = new byte[length];
        kernel.readFully(bytes);
        return bytes;
    }

    /** This is SplitMix64. It seeds only generators that are not secure. */
    private static long nextSeed() {
        long z = SEEDS.addAndGet(0x9e3779b97f4a7c15L);
        z = (z ^ z >>> 30) * 0xbf58476d1ce4e5b9L;
        z = (z ^ z >>> 27) * 0x94d049bb133111ebL;
        return z ^ z >>> 31;
    }
}
