package fireworks.agent;

import fireworks.crac.Context;
import fireworks.crac.Core;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.instrument.Instrumentation;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.nio.charset.StandardCharsets;

/**
 * Makes a JVM safe to snapshot. It takes the option PORT or PORT,MAIN, and talks to the guest's agent in lines:
 *
 * <pre>
 *                                hello PID
 * serving                        ready, and it comes only if real activations come before the snapshot
 * snapshot [accepts-sharing]     ready | ready hooks | unsafe REASON | failed MESSAGE
 * resume HOSTNAME                ready | failed MESSAGE
 * </pre>
 */
public final class Agent implements Runnable {
    // The socket would be closed if it were collected.
    private static Socket socket;

    private final Instrumentation jvm;
    private final BufferedReader lines;
    private final Context resources = Core.getGlobalContext();
    private Refusal refusal;
    /** It is null unless real activations come before the snapshot. */
    private Traffic traffic;

    private Agent(Instrumentation jvm) throws IOException {
        this.jvm = jvm;
        lines = new BufferedReader(new InputStreamReader(socket.getInputStream(), StandardCharsets.UTF_8));
    }

    public static void premain(String option, Instrumentation jvm) throws IOException {
        String[] parts = option.split(",", 2);
        if (socket != null) {
            return; // The option is both on the command line and in JAVA_TOOL_OPTIONS.
        }
        socket = new Socket(Proxy.NO_PROXY);
        try {
            socket.connect(new InetSocketAddress("127.0.0.1", Integer.parseInt(parts[0])));
        } catch (IOException nobodyListens) {
            socket.close();
            return;
        }
        Agent agent = new Agent(jvm);
        say("hello " + new File("/proc/self").getCanonicalFile().getName());
        System.setProperty("org.crac.Core.Compat", "fireworks.crac");
        try {
            Draws.start(parts.length > 1 ? parts[1] : "");
            Jdk.rewrite(jvm);
        } catch (Throwable fault) {
            Gate.open(Gate.OFF);
            agent.refusal = Refusal.of(fault);
        }
        // In the JVM's own group, the action's count of its threads does not include this one.
        Thread thread = new Thread(Thread.currentThread().getThreadGroup().getParent(), agent, "fireworks");
        thread.setDaemon(true);
        thread.start();
    }

    @Override
    public void run() {
        String order = hear();
        if (order.equals("serving")) {
            say(serve());
            order = hear();
        }
        String answer = snapshot(order);
        if (!answer.startsWith("ready")) {
            Gate.open(Gate.OFF);
            say(answer);
            return;
        }
        say(answer);
        say(resume(hear()));
        rest();
    }

    /** Ending the thread would load classes while the clone's first activation runs. */
    private synchronized void rest() {
        try {
            wait();
        } catch (InterruptedException e) {
            // The thread has nothing left to do.
        }
    }

    /** Callers are served even if there can be no snapshot. */
    private String serve() {
        try {
            if (refusal == null) {
                traffic = new Traffic(jvm);
                Rehearsal.run(jvm, traffic);
            }
        } catch (Throwable fault) {
            Gate.open(Gate.OFF);
            refusal = Refusal.of(fault);
        }
        return "ready";
    }

    private String snapshot(String order) {
        boolean acceptsSharing = order.equals("snapshot accepts-sharing");
        if (!acceptsSharing && !order.equals("snapshot")) {
            return "failed the Java agent expected snapshot, and got " + order;
        }
        if (refusal != null) {
            return "unsafe " + refusal.getMessage();
        }
        try {
            if (traffic != null) {
                traffic.beforeHooks();
            }
        } catch (Throwable fault) {
            return "unsafe " + Refusal.of(fault).getMessage();
        }
        try {
            resources.beforeCheckpoint();
        } catch (Throwable thrown) {
            return failed("beforeCheckpoint", thrown);
        }
        try {
            // These load classes, so they come before other threads are stopped with locks in their hands.
            if (traffic != null) {
                traffic.afterHooks(!resources.isEmpty());
                Gate.keeper = Thread.currentThread(); // The rehearsal has run the check.
            } else {
                SelfCheck.run();
            }
            HostName.rehearse();
            Gate.close();
            Strangers.judge(jvm.getAllLoadedClasses(), acceptsSharing);
            Draws.judge(acceptsSharing);
            // Traffic may have left the heap so full that every clone's first call would have to collect it.
            Generators.collect(traffic != null);
            Generators.renewAll();
        } catch (Throwable fault) {
            return "unsafe " + Refusal.of(fault).getMessage();
        }
        return resources.isEmpty() ? "ready" : "ready hooks";
    }

    /** From here on the process may be a clone, so whatever the order is, only reseeding opens the gate. */
    private String resume(String order) {
        boolean expected = order.startsWith("resume ");
        try {
            Generators.renewAll();
            if (expected) {
                HostName.set(order.substring("resume ".length()));
            }
        } catch (Throwable thrown) {
            return failed("reseeding", thrown);
        }
        Gate.open(Gate.CLONE);
        if (!expected) {
            return "failed the Java agent expected resume, and got " + order;
        }
        try {
            resources.afterRestore();
        } catch (Throwable thrown) {
            return failed("afterRestore", thrown);
        }
        return "ready";
    }

    private static String failed(String step, Throwable thrown) {
        thrown.printStackTrace();
        return "failed " + step + " threw " + thrown;
    }

    private String hear() {
        try {
            String line = lines.readLine();
            return line == null ? "nothing" : line;
        } catch (IOException gone) {
            return "nothing";
        }
    }

    private static void say(String line) {
        String oneLine = line.replace('\n', ' ').replace('\r', ' ');
        try {
            socket.getOutputStream().write(oneLine.concat("\n").getBytes(StandardCharsets.UTF_8));
        } catch (IOException gone) {
            // The platform has given this process up, and there is nobody else to tell.
        }
    }
}
