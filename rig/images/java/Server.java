package server;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.net.InetSocketAddress;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.Locale;
import java.util.Map;

/** The server of the test image "java". As in the stock java:8, one thread serves all requests, and /init's env is ignored. */
public final class Server {
    private static final String MARKER = "XXX_THE_END_OF_A_WHISK_ACTIVATION_XXX";

    private Class<?> action;
    private String method;

    private interface Route {
        JsonElement answer(JsonObject request) throws Exception;
    }

    public static void main(String[] args) throws IOException {
        Server server = new Server();
        HttpServer http = HttpServer.create(new InetSocketAddress(8080), 0);
        http.createContext("/init", exchange -> serve(exchange, server::initialise));
        http.createContext("/run", exchange -> serve(exchange, server::run));
        http.start();
    }

    private static void serve(HttpExchange exchange, Route route) throws IOException {
        int status = 200;
        JsonElement answer;
        try {
            answer = route.answer(JsonParser.parseReader(new InputStreamReader(exchange.getRequestBody(), UTF_8)).getAsJsonObject());
        } catch (Exception | LinkageError error) {
            Throwable cause = error instanceof InvocationTargetException ? error.getCause() : error;
            cause.printStackTrace();
            JsonObject failure = new JsonObject();
            failure.addProperty("error", "An error has occurred (see logs for details): " + cause);
            status = 502;
            answer = failure;
        }
        if (status != 200 || exchange.getHttpContext().getPath().equals("/run")) {
            System.out.println(MARKER);
            System.err.println(MARKER);
        }
        byte[] body = answer.toString().getBytes(UTF_8);
        exchange.getResponseHeaders().set("Content-Type", "application/json");
        exchange.sendResponseHeaders(status, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    private JsonElement initialise(JsonObject request) throws IOException, ReflectiveOperationException {
        if (action != null) {
            throw new IllegalStateException("/init came twice");
        }
        JsonObject given = request.getAsJsonObject("value");
        Path jar = Files.createTempFile("action", ".jar");
        Files.write(jar, Base64.getDecoder().decode(given.get("code").getAsString()));
        String[] entry = given.get("main").getAsString().split("#", 2);
        method = entry.length == 2 ? entry[1] : "main";
        // Loading a class does not run its static initialisers.
        Class<?> loaded = new URLClassLoader(new URL[] {jar.toUri().toURL()}).loadClass(entry[0]);
        entryPoint(loaded, JsonObject.class);
        action = loaded;
        return new JsonObject();
    }

    /** Prefers the overload that takes the given type. */
    private Method entryPoint(Class<?> owner, Class<?> parameter) throws NoSuchMethodException {
        Method found;
        try {
            found = owner.getMethod(method, parameter);
        } catch (NoSuchMethodException missing) {
            found = owner.getMethod(method, parameter == JsonObject.class ? JsonArray.class : JsonObject.class);
        }
        if (!Modifier.isStatic(found.getModifiers())) {
            throw new NoSuchMethodException(method + " is not static");
        }
        return found;
    }

    private JsonElement run(JsonObject request) throws ReflectiveOperationException {
        if (action == null) {
            throw new IllegalStateException("/run came before /init");
        }
        JsonElement parameters = request.has("value") ? request.remove("value") : new JsonObject();
        for (Map.Entry<String, JsonElement> field : request.entrySet()) {
            export("__OW_" + field.getKey().toUpperCase(Locale.ROOT), field.getValue());
        }
        Thread.currentThread().setContextClassLoader(action.getClassLoader());
        Object result = entryPoint(action, parameters.getClass()).invoke(null, parameters);
        if (!(result instanceof JsonObject || result instanceof JsonArray)) {
            throw new IllegalStateException("the action returned " + result);
        }
        return (JsonElement) result;
    }

    /** Java has no setenv, so this changes the map behind System.getenv. */
    @SuppressWarnings("unchecked")
    private static void export(String name, JsonElement value) throws ReflectiveOperationException {
        Field writable = System.getenv().getClass().getDeclaredField("m");
        writable.setAccessible(true);
        ((Map<String, String>) writable.get(System.getenv())).put(name, value.isJsonPrimitive() ? value.getAsString() : value.toString());
    }
}
