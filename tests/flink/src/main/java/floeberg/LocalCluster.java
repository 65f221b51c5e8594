package floeberg;

import java.util.List;
import org.apache.flink.configuration.Configuration;

/** A cluster inside this process. */
final class LocalCluster {
  private LocalCluster() {}

  /** It listens on loopback only, and a job that fails stays failed. */
  static Configuration settings() {
    Configuration settings = new Configuration();
    for (String address : List.of("rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host")) {
      settings.setString(address, "127.0.0.1");
    }
    settings.setString("parallelism.default", "1");
    settings.setString("restart-strategy.type", "none");
    settings.setString("classloader.check-leaked-classloader", "false");
    return settings;
  }
}
