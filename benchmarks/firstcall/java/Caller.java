import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;

/** Calls a handler with each line of input, and prints the nanoseconds from that text to the answer's, and the answer. */
public final class Caller {
    public static void main(String[] arguments) throws Exception {
        Method handler = Class.forName(arguments[0], false, Caller.class.getClassLoader()).getMethod("main", JsonObject.class);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line; (line = input.readLine()) != null; ) {
            long began = System.nanoTime();
            String answer = handler.invoke(null, JsonParser.parseString(line)).toString();
            System.out.println(System.nanoTime() - began + " " + answer);
        }
    }
}
