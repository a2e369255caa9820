package fireworks.agent;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.Collections;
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
        open(jvm, Thread.class);
        open(jvm, URL.class);
        for (Class<?> target : targets) {
            open(jvm, target);
        }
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

    /** Opens a class's package to the boot class path alone, so the action gains no access. */
    static void open(Instrumentation jvm, Class<?> member) throws ReflectiveOperationException {
        Class<?> module = find("java.lang.Module");
        if (module == null) {
            return;
        }
        Method getModule = Class.class.getMethod("getModule");
        Method redefine = Instrumentation.class.getMethod(
                "redefineModule", module, Set.class, Map.class, Map.class, Set.class, Map.class);
        String name = member.getName().substring(0, member.getName().lastIndexOf('.'));
        Set<Object> agent = Collections.singleton(getModule.invoke(Jdk.class));
        redefine.invoke(jvm, getModule.invoke(member), agent, Collections.emptyMap(),
                Collections.singletonMap(name, agent), Collections.emptySet(), Collections.emptyMap());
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

    /** Returns the map behind System.getenv, which can be changed. */
    @SuppressWarnings("unchecked")
    static Map<String, String> environment() throws ReflectiveOperationException {
        return (Map<String, String>) field("java.util.Collections$UnmodifiableMap", "m").get(System.getenv());
    }

    /** Reads a field that the object's class declares or inherits. It returns null if this release of Java has none. */
    static Object read(Object object, String name) throws IllegalAccessException {
        for (Class<?> type = object.getClass(); type != null; type = type.getSuperclass()) {
            if (!owns(type.getClassLoader())) {
                continue;
            }
            for (Field field : type.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    field.setAccessible(true);
                    return field.get(object);
                }
            }
        }
        return null;
    }

    static Field field(String owner, String name) throws ReflectiveOperationException {
        Field field = Class.forName(owner, false, null).getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }
}
