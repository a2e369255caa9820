package com.acme.shop;

import java.io.InputStream;
import java.net.URI;
import java.util.Map;
import java.util.Timer;
import java.util.TimerTask;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import org.crac.Context;
import org.crac.Core;
import org.crac.Resource;

/** Does what real activations do before a snapshot. */
public final class Served implements Resource {
    private static final long HOUR = 3_600_000;
    private static final AtomicInteger DONE = new AtomicInteger();
    private static final Timer TIMER = new Timer("reminders", true);
    private static final ScheduledExecutorService POOL = Executors.newScheduledThreadPool(1);
    private static final StringBuilder SEEN = new StringBuilder();
    private static Object client;

    @SuppressWarnings("unchecked")
    public static Object activation() throws Exception {
        Map<String, String> environment = (Map<String, String>) Twins.field("java.util.Collections$UnmodifiableMap", "m").get(System.getenv());
        environment.put("__OW_ACTIVATION_ID", "id");
        environment.put("__OW_API_KEY", "key");
        Core.getGlobalContext().register(new Served());
        return variables();
    }

    private static String variables() {
        return System.getenv("__OW_ACTIVATION_ID") + " " + System.getenv("__OW_API_KEY") + ";";
    }

    @Override
    public void beforeCheckpoint(Context<? extends Resource> context) {
        SEEN.append(variables());
    }

    @Override
    public void afterRestore(Context<? extends Resource> context) {
        SEEN.append(variables());
    }

    public static Object seen() {
        return SEEN;
    }

    private static TimerTask task() {
        return new TimerTask() {
            @Override
            public void run() {
                DONE.incrementAndGet();
            }
        };
    }

    public static Object shortAndPeriodicWork() {
        TIMER.schedule(task(), 200);
        POOL.schedule(task(), 200, TimeUnit.MILLISECONDS);
        TIMER.schedule(task(), HOUR, HOUR);
        POOL.scheduleAtFixedRate(task(), 1, 1, TimeUnit.HOURS);
        TimerTask cancelled = task();
        TIMER.schedule(cancelled, 2 * HOUR);
        cancelled.cancel();
        return POOL.schedule(task(), 1, TimeUnit.HOURS).cancel(false);
    }

    public static Object done() {
        return DONE;
    }

    public static Object timer() {
        TIMER.schedule(task(), HOUR);
        return "done";
    }

    public static Object executor() {
        return POOL.schedule(task(), 1, TimeUnit.HOURS);
    }

    public static Object thread() {
        return CompletableFuture.runAsync(() -> LockSupport.parkNanos(HOUR * 1_000_000));
    }

    public static Object manyIds() {
        for (int i = 0; i < 200_000; i++) {
            UUID.randomUUID();
        }
        return "done";
    }

    /** Uses each HTTP client that this JVM has. The tests are compiled for Java 8, which lacks the second. */
    public static Object fetch() throws Exception {
        URI uri = new URI(System.getProperty("url"));
        try (InputStream body = uri.toURL().openStream()) {
            body.read(new byte[16]);
        }
        if (!System.getProperty("java.version").startsWith("1.8")) {
            Class<?> clients = Class.forName("java.net.http.HttpClient");
            Class<?> requests = Class.forName("java.net.http.HttpRequest");
            client = client == null ? clients.getMethod("newHttpClient").invoke(null) : client;
            Object builder = requests.getMethod("newBuilder", URI.class).invoke(null, uri);
            clients.getMethod("send", requests, Class.forName("java.net.http.HttpResponse$BodyHandler")).invoke(client,
                    Class.forName("java.net.http.HttpRequest$Builder").getMethod("build").invoke(builder),
                    Class.forName("java.net.http.HttpResponse$BodyHandlers").getMethod("ofString").invoke(null));
        }
        return "fetched";
    }
}
