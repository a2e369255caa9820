package fireworks.agent;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** The table packages.tsv. */
final class Packages {
    private static final List<String[]> ROWS = new ArrayList<>();

    private Packages() {}

    static void read() throws IOException {
        try (BufferedReader table = new BufferedReader(
                new InputStreamReader(Packages.class.getResourceAsStream("packages.tsv"), StandardCharsets.UTF_8))) {
            for (String line; (line = table.readLine()) != null; ) {
                if (!line.startsWith("#")) {
                    ROWS.add(line.split("\t"));
                }
            }
        }
    }

    /** Takes CLASS or CLASS.METHOD. */
    static String verdict(String name) {
        for (String[] row : ROWS) {
            if (name.startsWith(row[0])) {
                return row[1];
            }
        }
        return "unknown";
    }
}
