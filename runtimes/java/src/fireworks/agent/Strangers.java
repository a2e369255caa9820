package fireworks.agent;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.List;
import java.util.Random;

/** Finds generators that the agent cannot reseed. */
final class Strangers {
    static final String ADVICE = "The annotation fireworks-snapshot true accepts that";
    /** The instances of subclasses of Random that are not the JDK's. */
    static final WeakSet SUBCLASSED = new WeakSet();

    private static final List<String> ENGINES = Arrays.asList(
            "sun.security.provider.SecureRandom", "sun.security.provider.DRBG", "sun.security.provider.NativePRNG",
            "sun.security.provider.NativePRNG$Blocking", "sun.security.provider.NativePRNG$NonBlocking");
    private static volatile String unknownEngine;

    private Strangers() {}

    /** An engine's state may be static or native, so it counts even if it has no fields, or is gone. */
    static void madeEngine(Class<?> engine) {
        if (!ENGINES.contains(engine.getName())) {
            unknownEngine = engine.getName();
        }
    }

    /** No annotation lets clones share a secure generator. */
    static void judge(Class<?>[] loaded, boolean acceptsSharing) throws Refusal {
        if (unknownEngine != null) {
            throw secure(unknownEngine);
        }
        if (statefulSubclass(acceptsSharing) != null) {
            System.gc();
            Class<?> subclass = statefulSubclass(acceptsSharing);
            if (subclass != null) {
                throw SecureRandom.class.isAssignableFrom(subclass) ? secure(subclass.getName()) : plain(subclass);
            }
        }
        Class<?> anyGenerator = Jdk.find("java.util.random.RandomGenerator");
        for (Class<?> type : loaded) {
            String verdict = Packages.verdict(type.getName());
            if (verdict.equals("secure")) {
                throw secure(type.getName());
            }
            if (verdict.equals("openssl")) {
                throw new Refusal(type.getName() + " may have started OpenSSL's random generator, which fireworks cannot"
                        + " reseed. Use TLS and public keys only after the snapshot, or start the JVM with"
                        + " -Djdk.nativeCrypto=false");
            }
            boolean implementsOne = anyGenerator != null && anyGenerator.isAssignableFrom(type)
                    && !Random.class.isAssignableFrom(type) && !Jdk.isRewritten(type.getName());
            if (!acceptsSharing && (verdict.equals("generator") || implementsOne && hasState(type))) {
                throw plain(type);
            }
        }
    }

    private static Class<?> statefulSubclass(boolean onlySecure) {
        for (Object generator : SUBCLASSED.toArray()) {
            if (onlySecure && !(generator instanceof SecureRandom)) {
                continue;
            }
            for (Class<?> type = generator.getClass(); !Jdk.owns(type.getClassLoader()); type = type.getSuperclass()) {
                if (hasState(type)) {
                    return generator.getClass();
                }
            }
        }
        return null;
    }

    /** A field that holds another Random is no state, since that one is judged by itself. Nor is a flag. */
    private static boolean hasState(Class<?> type) {
        for (Field field : type.getDeclaredFields()) {
            boolean constant = Modifier.isStatic(field.getModifiers()) && Modifier.isFinal(field.getModifiers());
            if (!constant && !field.isSynthetic() && field.getType() != boolean.class
                    && !Random.class.isAssignableFrom(field.getType())) {
                return true;
            }
        }
        return false;
    }

    private static Refusal secure(String name) {
        return new Refusal(name + " is a secure generator that fireworks cannot reseed, so all clones would make the same"
                + " keys. Use it only after the snapshot, or use the JDK's SecureRandom");
    }

    private static Refusal plain(Class<?> type) {
        return new Refusal(type.getName() + " is a random generator that fireworks cannot reseed, so all clones would get"
                + " the same values from it. " + ADVICE);
    }
}
