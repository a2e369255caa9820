package com.acme.shop;

import java.lang.reflect.Method;
import java.security.SecureRandom;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.TreeMap;

/** Generators that are alive at the snapshot. */
public final class Live {
    private static final Map<String, Object> GENERATORS = new TreeMap<>();
    private static final Map<String, Object> TWINS = new TreeMap<>();

    @SuppressWarnings("serial")
    public static Object make() throws Exception {
        add("Random", new Random());
        add("subclass", new Random() {});
        add("SplittableRandom", new SplittableRandom());
        add("split", new SplittableRandom().split());
        add("SHA1PRNG", SecureRandom.getInstance("SHA1PRNG"));
        SecureRandom generated = SecureRandom.getInstance("SHA1PRNG");
        generated.setSeed(generated.generateSeed(20));
        add("SHA1PRNG with generateSeed", generated);
        Math.random();
        add("Math", Twins.field("java.lang.Math$RandomNumberGeneratorHolder", "randomNumberGenerator").get(null));
        StrictMath.random();
        add("StrictMath", Twins.field("java.lang.StrictMath$RandomNumberGeneratorHolder", "randomNumberGenerator").get(null));
        Collections.shuffle(Arrays.asList(1, 2));
        add("shuffle", Twins.field("java.util.Collections", "r").get(null));
        new SecureRandom().nextInt();
        Object shared = Twins.field("sun.security.provider.NativePRNG", "INSTANCE").get(null);
        // Its buffer would also expire after a tenth of a second.
        Twins.field(shared.getClass().getName(), "lastRead").setLong(shared, Long.MAX_VALUE);
        GENERATORS.put("NativePRNG", shared);

        add("seeded Random", new Random(42));
        Random later = new Random();
        later.setSeed(42);
        add("seeded later", later);
        add("seeded SplittableRandom", new SplittableRandom(42));
        add("seeded split", new SplittableRandom(42).split());
        SecureRandom derivation = SecureRandom.getInstance("SHA1PRNG");
        derivation.setSeed(42);
        add("seeded SHA1PRNG", derivation);
        return "made";
    }

    public static Object makeDrbg() throws Exception {
        add("DRBG", SecureRandom.getInstance("DRBG"));
        return "made";
    }

    public static Object makeAlgorithms() throws Exception {
        Class<?> factories = Class.forName("java.util.random.RandomGeneratorFactory");
        for (Object factory : ((java.util.stream.Stream<?>) factories.getMethod("all").invoke(null)).toArray()) {
            String name = (String) factories.getMethod("name").invoke(factory);
            if (name.matches("[LX].*")) {
                Object generator = factories.getMethod("create").invoke(factory);
                add(name, generator);
                add("seeded " + name, factories.getMethod("create", long.class).invoke(factory, 42L));
                String kind = name.startsWith("L") ? "Splittable" : "Jumpable";
                add(name + " child", Class.forName("java.util.random.RandomGenerator$" + kind + "Generator")
                        .getMethod(name.startsWith("L") ? "split" : "copyAndJump").invoke(generator));
            }
        }
        return "made";
    }

    private static void add(String name, Object generator) throws Exception {
        next(generator);
        GENERATORS.put(name, generator);
    }

    public static Object copy() throws Exception {
        for (String name : GENERATORS.keySet()) {
            TWINS.put(name, Twins.of(GENERATORS.get(name)));
        }
        return "copied";
    }

    /** Returns NAME=VALUE,TWIN'S VALUE for each generator. */
    public static Object draw() throws Exception {
        List<String> results = new ArrayList<>();
        for (String name : GENERATORS.keySet()) {
            results.add(name + "=" + next(GENERATORS.get(name)) + "," + next(TWINS.get(name)));
        }
        return String.join(";", results);
    }

    private static Object next(Object generator) throws Exception {
        if (generator instanceof Random) {
            // Every other Gaussian value is a spare one from the call before.
            Random random = (Random) generator;
            return random instanceof SecureRandom ? (Object) random.nextLong() : (Object) random.nextGaussian();
        }
        if (generator.getClass().getName().endsWith("RandomIO")) {
            Method next = generator.getClass().getDeclaredMethod("implNextBytes", byte[].class);
            next.setAccessible(true);
            byte[] bytes = new byte[8];
            next.invoke(generator, (Object) bytes);
            return new java.math.BigInteger(bytes);
        }
        return generator.getClass().getMethod("nextLong").invoke(generator);
    }
}
