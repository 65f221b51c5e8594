package floeberg;

import java.util.Map;
import org.apache.iceberg.catalog.CatalogTests;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.RESTCatalog;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The table and namespace cases of Apache's REST Compatibility Kit. */
class TableKit extends CatalogTests<RESTCatalog> {
  @RegisterExtension static final EmptyCatalog CATALOG = new EmptyCatalog();

  @Override
  protected RESTCatalog catalog() {
    return CATALOG.client;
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
    return catalog().tableExists(table)
        ? catalog().loadTable(table).location()
        : super.baseTableLocation(table);
  }
}
