package floeberg;

import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.rest.RESTCatalog;

/** Clients of the server under test, which the environment names. */
final class Catalogs {
  private Catalogs() {}

  /** Settings that the kit's cases expect a catalog to have been given. */
  private static Map<String, String> kitSettings() {
    Map<String, String> settings = new HashMap<>();
    settings.put("table-default.default-key1", "catalog-default-key1");
    settings.put("table-default.default-key2", "catalog-default-key2");
    settings.put("table-default.override-key3", "catalog-default-key3");
    settings.put("table-override.override-key3", "catalog-override-key3");
    settings.put("table-override.override-key4", "catalog-override-key4");
    for (int key = 1; key <= 3; key++) {
      settings.put("view-default.key" + key, "catalog-default-key" + key);
    }
    settings.put("view-override.key3", "catalog-override-key3");
    settings.put("view-override.key4", "catalog-override-key4");
    return settings;
  }

  static RESTCatalog open(String name, Map<String, String> more) {
    Map<String, String> settings = kitSettings();
    settings.put("uri", System.getenv("CATALOG_URI"));
    settings.put("oauth2-server-uri", System.getenv("CATALOG_TOKEN_URI"));
    settings.put("credential", System.getenv("CATALOG_CREDENTIAL"));
    // The default, ResolvingFileIO, needs Hadoop.
    settings.put("io-impl", "org.apache.iceberg.aws.s3.S3FileIO");
    settings.putAll(more);
    RESTCatalog catalog = new RESTCatalog();
    catalog.initialize(name, settings);
    return catalog;
  }
}
