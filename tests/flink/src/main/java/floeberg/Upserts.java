package floeberg;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.TextLineInputFormat;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.iceberg.flink.sink.IcebergSink;

/**
 * Streaming jobs that upsert the lines {@code id,text} of the files in a folder, with retained checkpoints.
 *
 * <p>Each line of standard input is a command, and is answered with a line that starts with "ok" or "failed":
 * {@code start SINK TABLE FOLDER [CHECKPOINT]}, {@code check}, or {@code cancel}.
 */
public final class Upserts {
  private Upserts() {}

  public static void main(String[] arguments) throws Exception {
    JobClient job = null;
    for (var input = new Scanner(System.in); input.hasNextLine(); ) {
      String[] words = input.nextLine().split("\t");
      try {
        switch (words[0]) {
          case "start" -> job = start(words[1], words[2], Path.of(words[3]), words.length > 4 ? words[4] : null);
          case "check" -> {
            if (job.getJobExecutionResult().isDone()) {
              job.getJobExecutionResult().get();
            }
          }
          case "cancel" -> {
            job.cancel().get();
            job.getJobExecutionResult().handle((result, cancelled) -> null).get();
          }
          default -> throw new IllegalArgumentException(words[0]);
        }
        System.out.println("ok");
      } catch (Exception failure) {
        StringBuilder causes = new StringBuilder("failed");
        for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
          causes.append(": ").append(cause.toString().replace('\n', ' '));
        }
        System.out.println(causes);
      }
    }
    System.exit(0);
  }

  private static JobClient start(String sink, String table, Path folder, String checkpoint) throws Exception {
    Configuration settings = LocalCluster.settings();
    settings.setString("execution.checkpointing.interval", "500 ms");
    settings.setString("execution.checkpointing.dir", folder.resolve("checkpoints").toUri().toString());
    settings.setString("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
    settings.setString("execution.checkpointing.num-retained", "1000");
    if (checkpoint != null) {
      settings.setString("execution.state-recovery.path", Path.of(checkpoint).toUri().toString());
    }
    StreamExecutionEnvironment flink = StreamExecutionEnvironment.createLocalEnvironment(settings);
    var input = new org.apache.flink.core.fs.Path(Files.createDirectories(folder.resolve("input")).toUri());
    FileSource<String> lines =
        FileSource.forRecordStreamFormat(new TextLineInputFormat(), input)
            .monitorContinuously(Duration.ofMillis(100))
            .build();
    DataStream<RowData> rows =
        flink
            .fromSource(lines, WatermarkStrategy.noWatermarks(), "lines")
            .uid("lines")
            .map(Upserts::row, TypeInformation.of(RowData.class));
    TableLoader loader = TableLoader.fromCatalog(catalog(), TableIdentifier.parse(table));
    List<String> key = List.of("id");
    switch (sink) {
      case "FlinkSink" ->
          FlinkSink.forRowData(rows).tableLoader(loader).equalityFieldColumns(key).upsert(true).uidPrefix("t").append();
      case "IcebergSink" ->
          IcebergSink.forRowData(rows).tableLoader(loader).equalityFieldColumns(key).upsert(true).uidSuffix("t").append();
      default -> throw new IllegalArgumentException(sink);
    }
    return flink.executeAsync();
  }

  private static RowData row(String line) {
    String[] fields = line.split(",");
    return GenericRowData.of(Long.parseLong(fields[0]), StringData.fromString(fields[1]));
  }

  private static CatalogLoader catalog() {
    Map<String, String> properties =
        Map.of(
            "uri", System.getenv("CATALOG_URI"),
            "oauth2-server-uri", System.getenv("CATALOG_TOKEN_URI"),
            "credential", System.getenv("CATALOG_CREDENTIAL"));
    return CatalogLoader.rest("lake", new org.apache.hadoop.conf.Configuration(false), properties);
  }
}
