package fireworks.agent;

import java.lang.reflect.Field;
import java.util.Map;

/** Makes the JVM's copies of the host name follow a clone's. */
final class HostName {
    private static Map<String, String> environment;
    private static Field cachedLocalHost;

    private HostName() {}

    static void rehearse() throws ReflectiveOperationException {
        environment = Jdk.environment();
        cachedLocalHost = Jdk.field("java.net.InetAddress", "cachedLocalHost");
        set(System.getenv("HOSTNAME"));
    }

    static void set(String name) throws IllegalAccessException {
        if (environment.containsKey("HOSTNAME")) {
            environment.put("HOSTNAME", name);
        }
        cachedLocalHost.set(null, null);
    }
}
