import com.google.gson.JsonObject;
import java.io.IOException;
import java.security.NoSuchAlgorithmException;
import java.security.SecureRandom;
import java.security.Security;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.SplittableRandom;
import java.util.UUID;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.crac.Context;
import org.crac.Core;
import org.crac.Resource;

/** Draws from each of the JDK's random generators. Every value has enough bits that two clones never agree by chance. */
public final class Draws {
    private static final Random RANDOM = new Random();
    private static final Random SEEDED = new Random(42);
    private static final SplittableRandom SPLITTABLE = new SplittableRandom();
    private static final SecureRandom SECURE = new SecureRandom();
    private static final SecureRandom SHA1PRNG = secure("SHA1PRNG");
    // Java 8 has no DRBG.
    private static final SecureRandom DRBG = Security.getAlgorithms("SecureRandom").contains("DRBG") ? secure("DRBG") : null;
    private static final ExecutorService POOL = Executors.newSingleThreadExecutor();
    // A context holds its resources only weakly.
    private static final Hooks HOOKS = new Hooks();

    private static Process child;

    static {
        Core.getGlobalContext().register(HOOKS);
    }

    private static final class Hooks implements Resource {
        final AtomicInteger checkpoints = new AtomicInteger();
        final AtomicInteger restores = new AtomicInteger();

        @Override
        public void beforeCheckpoint(Context<? extends Resource> context) {
            checkpoints.incrementAndGet();
        }

        @Override
        public void afterRestore(Context<? extends Resource> context) {
            restores.incrementAndGet();
        }
    }

    private static SecureRandom secure(String algorithm) {
        try {
            return SecureRandom.getInstance(algorithm);
        } catch (NoSuchAlgorithmException error) {
            throw new IllegalStateException(error);
        }
    }

    public static JsonObject main(JsonObject parameters) throws ExecutionException, InterruptedException {
        JsonObject draws = new JsonObject();
        draws.addProperty("Math.random", Double.toString(Math.random()));
        draws.addProperty("static Random", Long.toString(RANDOM.nextLong()));
        draws.addProperty("new Random", Long.toString(new Random().nextLong()));
        draws.addProperty("ThreadLocalRandom", Long.toString(ThreadLocalRandom.current().nextLong()));
        draws.addProperty("pool ThreadLocalRandom", POOL.submit(() -> Long.toString(ThreadLocalRandom.current().nextLong())).get());
        draws.addProperty("static SplittableRandom", Long.toString(SPLITTABLE.nextLong()));
        draws.addProperty("new SplittableRandom", Long.toString(new SplittableRandom().nextLong()));
        draws.addProperty("static SecureRandom", Long.toString(SECURE.nextLong()));
        draws.addProperty("static SHA1PRNG", Long.toString(SHA1PRNG.nextLong()));
        if (DRBG != null) {
            draws.addProperty("static DRBG", Long.toString(DRBG.nextLong()));
        }
        draws.addProperty("new SecureRandom", Long.toString(new SecureRandom().nextLong()));
        draws.addProperty("UUID.randomUUID", UUID.randomUUID().toString());
        List<Integer> list = IntStream.range(0, 30).boxed().collect(Collectors.toList());
        Collections.shuffle(list);
        draws.addProperty("Collections.shuffle", list.toString());

        JsonObject answer = new JsonObject();
        answer.add("draws", draws);
        answer.addProperty("seeded", SEEDED.nextInt());
        answer.addProperty("beforeCheckpoint", HOOKS.checkpoints.get());
        answer.addProperty("afterRestore", HOOKS.restores.get());
        return answer;
    }

    /** Also keeps a child process, which nothing inside the JVM can reseed. */
    public static JsonObject withChild(JsonObject parameters) throws ExecutionException, InterruptedException, IOException {
        if (child == null) {
            child = new ProcessBuilder("sleep", "86400").start();
        }
        JsonObject answer = main(parameters);
        answer.addProperty("childAlive", child.isAlive());
        return answer;
    }
}
