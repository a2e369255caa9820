import com.google.gson.JsonObject;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.ThreadLocalRandom;

/** Spends its time in the generators that the agent rewrites, and so shows what a clone pays for the agent. */
public final class Lottery {
    public static JsonObject main(JsonObject parameters) {
        Random random = new Random();
        List<Integer> tickets = new ArrayList<>();
        for (int i = 100 * parameters.get("n").getAsInt(); i > 0; i--) {
            tickets.add(random.nextInt(50) + ThreadLocalRandom.current().nextInt(50) + (int) (50 * Math.random()));
        }
        Collections.shuffle(tickets, random);
        JsonObject answer = new JsonObject();
        answer.addProperty("tickets", tickets.size());
        answer.addProperty("version", UUID.randomUUID().version());
        return answer;
    }
}
