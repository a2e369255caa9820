package fireworks.agent;

import java.io.IOException;
import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** Traces each draw before the snapshot to the line that made it, since that line may have kept the value. */
final class Draws {
    private static final String[] JDK_NAMES = {
        "java.", "javax.", "jdk.", "sun.", "com.sun.", "com.ibm.", "openj9.", "fireworks.agent.", "fireworks.crac.",
    };
    private static final int BUDGET = 10_000;
    private static final int BUDGET_FOR_A_CLASS = 100;
    // While callers wait, secure draws are traced in bursts of this many, and at 2,000 a second.
    private static final int SECURE_BURST = 2_000;
    private static final long NANOS_FOR_A_SECURE_DRAW = 500_000;
    private static final int LINES_SHOWN = 5;

    /** Classes of libraries that are named like the JDK's, such as javax.mail. */
    private static final Set<String> LOOKALIKES = Collections.synchronizedSet(new HashSet<String>());
    private static final Set<String> OWN_LINES = Collections.synchronizedSet(new LinkedHashSet<String>());
    /** Generators with a seed use up no budget, so this spares each of their draws a look-up under a lock. */
    private static final WeakReference<?>[] SEEDED = new WeakReference<?>[64];
    private static volatile StackTraceElement libraryLine;
    private static String ownPrefix;
    // Threads may miscount it a little.
    private static volatile int budget = BUDGET;
    private static volatile boolean overBudget;
    private static volatile boolean limitsSecure;
    private static volatile boolean tooManySecure;
    private static long secureDebtEnds;
    /** How many draws of the agent's own thread have come here. */
    static int checks;

    private Draws() {}

    static void start(String main) throws IOException {
        Packages.read();
        String[] names = main.split("#", -1)[0].split("\\.");
        if (names.length > 1) {
            ownPrefix = String.join(".", Arrays.copyOf(names, Math.min(3, names.length - 1))) + ".";
        }
    }

    static void loading(String name) {
        if (hasJdkName(name)) {
            LOOKALIKES.add(name);
        }
        // However much the action has drawn, a static initialiser is still traced.
        budget = Math.max(budget, BUDGET_FOR_A_CLASS);
    }

    static boolean hasBudget() {
        if (budget > 0 || Thread.currentThread() == Gate.keeper) {
            return true;
        }
        if (!overBudget) {
            overBudget = true;
        }
        return false;
    }

    /** From now on callers wait for tracing. */
    static synchronized void limitSecureDraws() {
        secureDebtEnds = System.nanoTime();
        limitsSecure = true;
    }

    static void traceSecure() {
        if (!limitsSecure || Thread.currentThread() == Gate.keeper || !tooManySecure && affordsSecure()) {
            trace();
        }
    }

    private static synchronized boolean affordsSecure() {
        long now = System.nanoTime();
        long debt = Math.max(0, secureDebtEnds - now) + NANOS_FOR_A_SECURE_DRAW;
        secureDebtEnds = now + debt;
        tooManySecure |= debt > SECURE_BURST * NANOS_FOR_A_SECURE_DRAW;
        return !tooManySecure;
    }

    static void traceUnlessSeeded(Object generator) {
        int slot = System.identityHashCode(generator) & SEEDED.length - 1;
        WeakReference<?> known = SEEDED[slot];
        if (known != null && known.get() == generator) {
            return;
        }
        if (Generators.UNSEEDED.contains(generator)) {
            traceOnBudget();
        } else {
            SEEDED[slot] = new WeakReference<>(generator);
        }
    }

    static void traceOnBudget() {
        if (Thread.currentThread() != Gate.keeper) {
            budget--;
        }
        trace();
    }

    static void trace() {
        if (Thread.currentThread() == Gate.keeper) {
            checks++;
            return;
        }
        for (StackTraceElement line : new Throwable().getStackTrace()) {
            String name = line.getClassName();
            String verdict = Packages.verdict(name + "." + line.getMethodName());
            if (verdict.equals("harmless")) {
                return;
            }
            boolean passes = verdict.equals("passes") && !line.getMethodName().equals("<clinit>");
            if (passes || isJdk(name)) {
                continue;
            }
            if (isOwn(name)) {
                OWN_LINES.add(describe(line));
            } else if (libraryLine == null) {
                libraryLine = line;
            }
            return;
        }
    }

    static boolean isJdk(String className) {
        return hasJdkName(className) && !LOOKALIKES.contains(className);
    }

    static boolean isOwn(String className) {
        return className.indexOf('.') < 0 || ownPrefix != null && className.startsWith(ownPrefix);
    }

    static boolean hasJdkName(String name) {
        for (String prefix : JDK_NAMES) {
            if (name.startsWith(prefix)) {
                return true;
            }
        }
        return false;
    }

    static void judge(boolean acceptsSharing) throws Refusal {
        if (libraryLine != null && !acceptsSharing) {
            throw new Refusal(libraryLine.getClassName() + " drew a random value before the snapshot, at "
                    + describe(libraryLine) + ", and all clones would share what it has kept. " + Strangers.ADVICE);
        }
        if (tooManySecure && !acceptsSharing) {
            throw new Refusal("its activations drew from SecureRandom, or seeded from the clock, too often to be traced,"
                    + " so a library may have kept a value that all clones would share. " + Strangers.ADVICE);
        }
        if (!OWN_LINES.isEmpty()) {
            System.err.println(warning(OWN_LINES));
        }
        if (overBudget) {
            System.err.println("fireworks: more than " + BUDGET + " random values were drawn before the snapshot,"
                    + " and not all of them were traced.");
        }
    }

    static String warning(Set<String> ownLines) {
        List<String> lines = new ArrayList<>(ownLines);
        int more = lines.size() - LINES_SHOWN;
        return "fireworks: the action drew random values before its snapshot, at "
                + String.join(", ", lines.subList(0, Math.min(LINES_SHOWN, lines.size())))
                + (more > 0 ? " and " + more + " more" : "")
                + ". A value that it has kept is the same in every clone, so draw it again in afterRestore.";
    }

    static String describe(StackTraceElement line) {
        String place = line.getFileName() == null ? "" : "(" + line.getFileName() + ":" + line.getLineNumber() + ")";
        return line.getClassName() + "." + line.getMethodName() + place;
    }
}
