import com.google.gson.JsonObject;

/** Greets, logs, and reports what the JVM takes its limits to be. */
public final class Hello {
    public static JsonObject main(JsonObject parameters) {
        String name = parameters.has("name") ? parameters.get("name").getAsString() : "stranger";
        System.out.println("out: " + name);
        System.err.println("err: " + name);
        if (parameters.has("fail")) {
            throw new IllegalStateException("asked to fail");
        }
        JsonObject answer = new JsonObject();
        answer.addProperty("greeting", "Hello " + name + "!");
        answer.addProperty("maxMemory", Runtime.getRuntime().maxMemory());
        answer.addProperty("availableProcessors", Runtime.getRuntime().availableProcessors());
        answer.addProperty("activationId", System.getenv("__OW_ACTIVATION_ID"));
        return answer;
    }
}
