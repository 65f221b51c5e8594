package floeberg;

import java.io.IOException;
import java.util.Map;
import org.apache.iceberg.catalog.CatalogTests;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.RESTCatalog;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;

/** The table and namespace cases of Apache's REST Compatibility Kit. */
class TableKit extends CatalogTests<RESTCatalog> {
  private static RESTCatalog catalog;

  @BeforeAll
  static void open() {
    catalog = Catalogs.open("floeberg", Map.of());
  }

  @BeforeEach
  void empty() {
    Catalogs.empty(catalog, Namespace.empty());
  }

  @AfterAll
  static void close() throws IOException {
    catalog.close();
  }

  @Override
  protected RESTCatalog catalog() {
    return catalog;
  }

  @Override
  protected boolean requiresNamespaceCreate() {
    return true;
  }

  @Override
  protected boolean supportsServerSideRetry() {
    return true;
  }

  @Override
  protected boolean overridesRequestedLocation() {
    return true;
  }

  @Override
  protected boolean supportsNestedNamespaces() {
    return true;
  }

  @Override
  protected boolean supportsVariant() {
    return true;
  }

  @Override
  protected RESTCatalog initCatalog(String name, Map<String, String> settings) {
    return Catalogs.open(name, settings);
  }

  /**
   * A client that replaces a table writes to the location that it asks for before the server hears of
   * it, so that has to be the table's own. A new table still asks for a local one, which is ignored.
   */
  @Override
  protected String baseTableLocation(TableIdentifier table) {
    return catalog.tableExists(table) ? catalog.loadTable(table).location() : super.baseTableLocation(table);
  }
}
