package fireworks.agent;

import java.io.BufferedInputStream;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.security.GeneralSecurityException;
import java.security.SecureRandom;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.concurrent.ThreadLocalRandom;

/** Shows, on this very JVM, that each kind of generator is noticed and traced, and that reseeding changes its values. */
final class SelfCheck {
    // From Java 18 on, reflection generates a class for a field once it has been used 127 times.
    private static final int REHEARSALS = 130;

    private final List<Object> samples = new ArrayList<>();

    private SelfCheck() {}

    static void run() throws Exception {
        Gate.keeper = Thread.currentThread();
        Generators.renewSeeds();
        SelfCheck check = new SelfCheck();
        check.algorithm(Random.class);
        check.algorithm(SplittableRandom.class);
        for (Class<?> algorithm : Jdk.ALGORITHMS) {
            check.algorithm(algorithm);
        }
        check.spareGaussian();
        check.threadLocal();
        check.seedSource();
        check.sha1();
        check.nativePrng();
        if (Generators.drbgCounter != null) {
            check.drbg();
        }
        for (Object sample : check.samples) {
            for (int i = 0; i < REHEARSALS; i++) {
                Generators.renew(sample);
            }
            Generators.UNSEEDED.remove(sample);
        }
    }

    private void algorithm(Class<?> type) throws ReflectiveOperationException {
        Method next = type.getMethod("nextLong");
        Object unseeded = noticed(type.getConstructor().newInstance());
        int before = Draws.checks;
        next.invoke(unseeded);
        require(Draws.checks > before, type.getName() + " is not traced");

        Object twin = type.getConstructor(long.class).newInstance(1L);
        Object renewed = type.getConstructor(long.class).newInstance(1L);
        require(!Generators.UNSEEDED.contains(twin), type.getName() + " would lose its seed");
        require(next.invoke(twin).equals(next.invoke(renewed)), type.getName() + " has hidden state");
        Generators.renew(renewed);
        require(!next.invoke(twin).equals(next.invoke(renewed)), type.getName() + " is not reseeded");
    }

    private void spareGaussian() {
        Random twin = new Random();
        twin.setSeed(1);
        require(!Generators.UNSEEDED.contains(twin), "Random.setSeed is not noticed");
        Random renewed = new Random(1);
        twin.nextGaussian();
        renewed.nextGaussian();
        Generators.renew(renewed);
        require(twin.nextGaussian() != renewed.nextGaussian(), "Random keeps a Gaussian value");
    }

    private void threadLocal() throws Exception {
        ThreadLocalRandom random = ThreadLocalRandom.current();
        Field seed = Jdk.field("java.lang.Thread", "threadLocalRandomSeed");
        double[][] values = new double[3][];
        for (int i = 0; i < values.length; i++) {
            if (i == 2) {
                Generators.renewSeeds();
            }
            Generators.renew(random);
            seed.setLong(Thread.currentThread(), 1);
            values[i] = new double[] {random.nextLong(), random.nextDouble(), random.nextGaussian()};
        }
        require(Arrays.equals(values[0], values[1]), "ThreadLocalRandom has hidden state");
        for (int i = 0; i < values[0].length; i++) {
            require(values[1][i] != values[2][i], "ThreadLocalRandom is not reseeded");
        }
    }

    private void seedSource() throws ReflectiveOperationException, Refusal {
        Object source = Jdk.field("sun.security.provider.SeedGenerator", "instance").get(null);
        Field stream = Jdk.field("sun.security.provider.SeedGenerator$URLSeedGenerator", "seedStream");
        if (!stream.getDeclaringClass().isInstance(source) || stream.get(source) instanceof BufferedInputStream) {
            throw new Refusal("its JVM keeps a store of seeds for SecureRandom, which all clones would share."
                    + " Use a recent JVM, with securerandom.source and java.security.egd at their defaults");
        }
    }

    private void sha1() throws GeneralSecurityException, ReflectiveOperationException {
        SecureRandom unseeded = SecureRandom.getInstance("SHA1PRNG", "SUN");
        int before = Draws.checks;
        unseeded.nextInt();
        require(Draws.checks > before, "SecureRandom is not traced");
        noticed(engine(unseeded));

        SecureRandom twin = SecureRandom.getInstance("SHA1PRNG", "SUN");
        SecureRandom renewed = SecureRandom.getInstance("SHA1PRNG", "SUN");
        twin.setSeed(1);
        renewed.setSeed(1);
        require(twin.nextLong() == renewed.nextLong(), "SHA1PRNG would lose its seed");
        Generators.renew(engine(renewed));
        require(twin.nextLong() != renewed.nextLong(), "SHA1PRNG is not reseeded");
    }

    private void nativePrng() throws GeneralSecurityException, ReflectiveOperationException {
        SecureRandom random = SecureRandom.getInstance("NativePRNG", "SUN");
        Object shared = Jdk.field("sun.security.provider.NativePRNG", "INSTANCE").get(null);
        Field buffer = Jdk.field("sun.security.provider.NativePRNG$RandomIO", "nextBuffer");
        random.nextInt();
        byte[] before = ((byte[]) buffer.get(shared)).clone();
        Generators.renew(shared);
        random.nextInt();
        require(!Arrays.equals(before, (byte[]) buffer.get(shared)), "NativePRNG keeps its buffer");
        samples.add(shared);
    }

    private void drbg() throws GeneralSecurityException, ReflectiveOperationException {
        SecureRandom random = SecureRandom.getInstance("DRBG", "SUN");
        Object drbg = noticed(Jdk.field("sun.security.provider.DRBG", "impl").get(engine(random)));
        random.nextInt();
        Generators.renew(drbg);
        random.nextInt();
        // Reseeding sets the counter to 1, and a draw adds 1.
        require(Generators.drbgCounter.getInt(drbg) == 2, "DRBG is not reseeded");
    }

    private static Object engine(SecureRandom random) throws ReflectiveOperationException {
        return Jdk.field("java.security.SecureRandom", "secureRandomSpi").get(random);
    }

    private Object noticed(Object generator) {
        require(Generators.UNSEEDED.contains(generator), generator.getClass().getName() + " is not noticed");
        samples.add(generator);
        return generator;
    }

    private static void require(boolean holds, String otherwise) {
        if (!holds) {
            throw new IllegalStateException(otherwise);
        }
    }
}
