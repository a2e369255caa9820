import com.google.gson.Gson;
import com.google.gson.JsonObject;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Writes n orders as JSON, reads them back, and adds up their cents by region. Order i, counted from 0, is in region
 * i % 4, and is for 1 + i % 7 items at 100 + 37 * i % 900 cents each.
 */
public final class Orders {
    private static final String[] REGIONS = {"north", "east", "south", "west"};
    private static final Gson GSON = new Gson();

    private static final class Order {
        String id;
        String region;
        int quantity;
        long cents;
    }

    private static Order order(int i) {
        Order order = new Order();
        order.id = String.format("order-%06d", i);
        order.region = REGIONS[i % 4];
        order.quantity = 1 + i % 7;
        order.cents = 100 + 37L * i % 900;
        return order;
    }

    public static JsonObject main(JsonObject parameters) {
        List<Order> made = IntStream.range(0, parameters.get("n").getAsInt()).mapToObj(Orders::order).collect(Collectors.toList());
        Order[] parsed = GSON.fromJson(GSON.toJson(made), Order[].class);
        Map<String, Long> totals = Arrays.stream(parsed).collect(
            Collectors.groupingBy(order -> order.region, TreeMap::new, Collectors.summingLong(order -> order.quantity * order.cents)));

        JsonObject answer = new JsonObject();
        answer.addProperty("orders", parsed.length);
        answer.add("totals", GSON.toJsonTree(totals));
        return answer;
    }
}
