package org.library;

import java.security.SecureRandom;
import java.security.SecureRandomSpi;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;

public final class Library {
    private static Object kept;

    public static Object uuid() {
        return UUID.randomUUID();
    }

    public static Object threadLocal() {
        return ThreadLocalRandom.current().nextInt();
    }

    public static Object splittable() {
        return new SplittableRandom().nextInt();
    }

    public static Object seedsFromTheClock() {
        kept = new Random(System.nanoTime());
        return "made";
    }

    public static Object onlyMakesGenerators() {
        kept = new Object[] {new Random(), new SecureRandom(), new SplittableRandom().split(), new Random(42).nextInt()};
        return "made";
    }

    public static Object keepsSubclass() {
        kept = new Xorshift();
        return "made";
    }

    public static Object dropsSubclass() {
        return new Xorshift().nextInt();
    }

    public static Object keepsSecureSubclass() {
        kept = new Buffered();
        return "made";
    }

    public static Object makesEngine() {
        return new Engine().getClass();
    }

    @SuppressWarnings("serial")
    static final class Xorshift extends Random {
        private long state = System.nanoTime();

        @Override
        protected int next(int bits) {
            state ^= state << 13;
            state ^= state >>> 7;
            return (int) (state >>> 64 - bits);
        }
    }

    @SuppressWarnings("serial")
    static final class Buffered extends SecureRandom {
        final byte[] buffer = new byte[64];
    }

    @SuppressWarnings("serial")
    static final class Engine extends SecureRandomSpi {
        @Override
        protected void engineSetSeed(byte[] seed) {}

        @Override
        protected void engineNextBytes(byte[] bytes) {}

        @Override
        protected byte[] engineGenerateSeed(int length) {
            return new byte[length];
        }
    }
}
