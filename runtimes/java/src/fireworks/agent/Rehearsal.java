package fireworks.agent;

import java.lang.instrument.Instrumentation;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.Random;

/**
 * Does before traffic what the agent will do after it. The JVM throws compiled code away when a new class is loaded that
 * it had assumed absent, or when a branch is taken for the first time. Each clone would then compile that code again.
 */
final class Rehearsal {
    // Branches are only counted once a method has been compiled for that, which another thread does.
    private static final int ROUNDS = 10;
    private static final int CALLS_IN_A_ROUND = 200;

    private Rehearsal() {}

    static void run(Instrumentation jvm, Traffic traffic) throws Exception {
        try {
            SelfCheck.run();
            HostName.rehearse();
            Generators.adoptShared();
            Draws.warning(new LinkedHashSet<>(Collections.singleton("")));
            traffic.rehearse();
            Strangers.judge(jvm.getAllLoadedClasses(), true);
            for (int round = 0; round < ROUNDS; round++) {
                for (int i = 0; i < CALLS_IN_A_ROUND; i++) {
                    callHooks(i % 2 == 0 ? Gate.CLONE : Gate.LOADING);
                }
                Thread.sleep(1);
            }
        } finally {
            Gate.keepersPhase = Gate.LOADING;
            // The action's hooks will run on this thread, and their draws count.
            Gate.keeper = null;
        }
    }

    private static void callHooks(int phase) {
        Gate.keepersPhase = phase;
        Gate.pass(phase);
        Random random = new Random();
        Hooks.draw(random);
        Hooks.secureDraw(random);
        Hooks.threadLocalSeed(0);
        Hooks.seeded(random, 0);
    }
}
