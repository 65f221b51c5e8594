package floeberg;

import io.trino.Session;
import io.trino.plugin.iceberg.IcebergPlugin;
import io.trino.testing.MaterializedRow;
import io.trino.testing.StandaloneQueryRunner;
import io.trino.testing.TestingSession;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * Trino, on loopback. Each line of the input is a statement, or else "catalog", a name and its properties, with tabs
 * between. The answer is a line for each row, with tabs between its values, and then "ok" or an error.
 */
public final class Statements {
  private Statements() {}

  public static void main(String[] arguments) throws Exception {
    // Trino takes System.out for its log.
    var out = new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Session session = TestingSession.testSessionBuilder().build();
    try (var trino = new StandaloneQueryRunner(session)) {
      trino.installPlugin(new IcebergPlugin());
      for (String line = in.readLine(); line != null; line = in.readLine()) {
        try {
          String[] words = line.split("\t");
          if (words[0].equals("catalog")) {
            trino.createCatalog(words[1], "iceberg", properties(words));
          } else {
            for (MaterializedRow row : trino.execute(session, line)) {
              out.println("row\t" + row.getFields().stream().map(String::valueOf).collect(Collectors.joining("\t")));
            }
          }
          out.println("ok");
        } catch (RuntimeException error) {
          out.println("error\t" + (error + ": " + error.getCause()).replace('\n', ' '));
        }
      }
    }
  }

  private static Map<String, String> properties(String[] words) {
    return java.util.Arrays.stream(words, 2, words.length)
        .map(pair -> pair.split("=", 2))
        .collect(Collectors.toMap(pair -> pair[0], pair -> pair[1]));
  }
}
