package floeberg;

import java.io.IOException;
import java.util.Map;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.rest.RESTCatalog;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** One client for all of a kit's cases, each of which expects an empty catalog. */
final class EmptyCatalog implements BeforeEachCallback, AfterAllCallback {
  final RESTCatalog client = Catalogs.open("floeberg", Map.of());

  @Override
  public void beforeEach(ExtensionContext context) {
    empty(Namespace.empty());
  }

  @Override
  public void afterAll(ExtensionContext context) throws IOException {
    client.close();
  }

  private void empty(Namespace parent) {
    for (Namespace namespace : client.listNamespaces(parent)) {
      empty(namespace);
      client.listViews(namespace).forEach(client::dropView);
      client.listTables(namespace).forEach(table -> client.dropTable(table, false));
      client.dropNamespace(namespace);
    }
  }
}
