package fireworks.agent;

import java.lang.instrument.Instrumentation;
import java.util.HashMap;
import java.util.Map;

/** Clears away what real activations leave, before their JVM becomes a snapshot. It is made before the first of them. */
final class Traffic {
    private final Instrumentation jvm;
    private final Map<String, String> variables = new HashMap<>(System.getenv());
    private final PendingWork work = new PendingWork();
    private String unfinished;

    Traffic(Instrumentation jvm) throws ReflectiveOperationException {
        this.jvm = jvm;
        Draws.limitSecureDraws();
    }

    void rehearse() throws ReflectiveOperationException {
        work.find();
        forgetVariables();
    }

    /** Work gets its time first, since it may need the last activation's variables, or what a hook closes. */
    void beforeHooks() throws ReflectiveOperationException, InterruptedException {
        unfinished = work.await();
        forgetVariables();
    }

    /** OpenWhisk's server sets them for each activation, and never takes them out. */
    private void forgetVariables() throws ReflectiveOperationException {
        Map<String, String> environment = Jdk.environment();
        for (String name : environment.keySet().toArray(new String[0])) {
            if (name.startsWith("__OW_") && variables.containsKey(name)) {
                environment.put(name, variables.get(name));
            } else if (name.startsWith("__OW_")) {
                environment.remove(name);
            }
        }
    }

    void afterHooks(boolean hasHooks) throws ReflectiveOperationException, InterruptedException, Refusal {
        if (unfinished != null && hasHooks) {
            unfinished = work.await();
        }
        if (unfinished != null) {
            throw new Refusal(unfinished + ", and every clone would repeat that work. Finish it before main returns, or"
                    + " stop it in a beforeCheckpoint hook");
        }
        IdleConnections.close(jvm);
        System.out.flush();
        System.err.flush();
    }
}
