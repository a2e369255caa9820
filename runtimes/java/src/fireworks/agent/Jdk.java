package fireworks.agent;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Finds the JDK's generators, opens them to the agent, and has them rewritten. */
final class Jdk {
    /** The algorithms of java.util.random, from Java 17 on. */
    static final List<Class<?>> ALGORITHMS = new ArrayList<>();

    private static final String[] ALWAYS = {
        "java.util.Random", "java.util.SplittableRandom", "java.util.concurrent.ThreadLocalRandom",
        "java.security.SecureRandom", "java.security.SecureRandomSpi", "sun.security.provider.SecureRandom",
        "sun.security.provider.NativePRNG$RandomIO",
    };
    private static final String[] LATER = {
        "sun.security.provider.AbstractDrbg", "java.util.SplittableRandom$AbstractSplittableGeneratorProxy",
    };
    private static final String[] ALGORITHM_NAMES = {
        "L32X64MixRandom", "L64X128MixRandom", "L64X128StarStarRandom", "L64X256MixRandom", "L64X1024MixRandom",
        "L128X128MixRandom", "L128X256MixRandom", "L128X1024MixRandom", "Xoroshiro128PlusPlus", "Xoshiro256PlusPlus",
    };
    private static final ClassLoader PLATFORM = platformLoader();
    private static final Set<String> REWRITTEN = new HashSet<>();

    private Jdk() {}

    static void rewrite(Instrumentation jvm) throws Exception {
        refuseEarlierCode(jvm);
        Set<Class<?>> targets = new HashSet<>();
        for (String name : ALWAYS) {
            targets.add(Class.forName(name, false, null));
        }
        for (String name : LATER) {
            targets.add(find(name));
        }
        for (String name : ALGORITHM_NAMES) {
            ALGORITHMS.add(find("jdk.random." + name));
            ALGORITHMS.add(find("jdk.internal.random." + name));
        }
        ALGORITHMS.removeAll(Collections.singleton(null));
        targets.addAll(ALGORITHMS);
        targets.remove(null);
        for (Class<?> target : targets) {
            REWRITTEN.add(target.getName());
        }
        open(jvm, targets);
        Generators.start();

        // This is jar:file:DIR/agent.jar!/...
        URL jar = new URL(Jdk.class.getResource("packages.tsv").getPath().replaceFirst("!/fireworks/agent/.*", ""));
        // It stays open, because the JVM calls the rewriter again if another agent changes these classes.
        ClassLoader loader = new URLClassLoader(new URL[] {new URL(jar, "rewriter.jar"), new URL(jar, "asm.jar")}, null);
        Object rewriter = loader.loadClass("fireworks.rewriter.Rewriter").getConstructor(Set.class).newInstance(targets);
        jvm.addTransformer((ClassFileTransformer) rewriter, true);
        jvm.retransformClasses(targets.toArray(new Class<?>[0]));
        Gate.open(Gate.LOADING);
    }

    /** The agent knows only the generators that are made after it has started. */
    private static void refuseEarlierCode(Instrumentation jvm) throws Refusal {
        for (Class<?> loaded : jvm.getAllLoadedClasses()) {
            if (!owns(loaded.getClassLoader()) && !Draws.hasJdkName(loaded.getName()) && !loaded.isArray()) {
                throw new Refusal(loaded.getName() + " was loaded before fireworks could watch for random generators."
                        + " Start the JVM without the agent or the system class loader that it belongs to");
            }
        }
    }

    /** Opens packages to the boot class path alone, so the action gains no access. */
    private static void open(Instrumentation jvm, Set<Class<?>> targets) throws ReflectiveOperationException {
        Class<?> module = find("java.lang.Module");
        if (module == null) {
            return;
        }
        Method getModule = Class.class.getMethod("getModule");
        Method redefine = Instrumentation.class.getMethod(
                "redefineModule", module, Set.class, Map.class, Map.class, Set.class, Map.class);
        Map<String, Class<?>> packages = new HashMap<>();
        packages.put("java.lang", Thread.class);
        packages.put("java.net", URL.class);
        for (Class<?> target : targets) {
            packages.put(target.getName().substring(0, target.getName().lastIndexOf('.')), target);
        }
        Set<Object> agent = Collections.singleton(getModule.invoke(Jdk.class));
        for (Map.Entry<String, Class<?>> entry : packages.entrySet()) {
            redefine.invoke(jvm, getModule.invoke(entry.getValue()), agent, Collections.emptyMap(),
                    Collections.singletonMap(entry.getKey(), agent), Collections.emptySet(), Collections.emptyMap());
        }
    }

    private static ClassLoader platformLoader() {
        ClassLoader loader = ClassLoader.getSystemClassLoader();
        while (loader.getParent() != null) {
            loader = loader.getParent();
        }
        return loader;
    }

    static boolean owns(ClassLoader loader) {
        return loader == null || loader == PLATFORM;
    }

    static boolean isRewritten(String name) {
        return REWRITTEN.contains(name);
    }

    /** Returns null for a class that this release of Java lacks. */
    static Class<?> find(String name) {
        try {
            return Class.forName(name, false, ClassLoader.getSystemClassLoader());
        } catch (ClassNotFoundException absent) {
            return null;
        }
    }

    static Field field(String owner, String name) throws ReflectiveOperationException {
        Field field = Class.forName(owner, false, null).getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }
}
