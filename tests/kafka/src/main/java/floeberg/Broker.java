package floeberg;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Time;

/** A broker with the settings in a file. Each line of its input becomes a record of the topic "events". */
public final class Broker {
  public static void main(String[] arguments) throws Exception {
    String[] format = {"format", "--cluster-id=" + Uuid.randomUuid(), "--config", arguments[0]};
    StorageTool.execute(format, System.err);
    Properties settings = new Properties();
    settings.load(Files.newBufferedReader(Path.of(arguments[0])));
    new KafkaRaftServer(KafkaConfig.fromProps(settings), Time.SYSTEM).startup();

    Map<String, Object> client = Map.of("bootstrap.servers", arguments[1]);
    try (Admin admin = Admin.create(client)) {
      short copies = 1;
      admin.createTopics(List.of(new NewTopic("events", 2, copies), new NewTopic("control-iceberg", 1, copies)))
          .all()
          .get();
    }
    var producer = new KafkaProducer<>(client, new StringSerializer(), new StringSerializer());
    System.out.println("ready");
    new BufferedReader(new InputStreamReader(System.in))
        .lines()
        .forEach(line -> producer.send(new ProducerRecord<>("events", line, line)));
    Runtime.getRuntime().halt(0);
  }
}
