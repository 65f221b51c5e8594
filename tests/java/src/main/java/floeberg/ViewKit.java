package floeberg;

import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.rest.RESTCatalog;
import org.apache.iceberg.view.ViewCatalogTests;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The view cases of Apache's REST Compatibility Kit. */
class ViewKit extends ViewCatalogTests<RESTCatalog> {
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
  protected Catalog tableCatalog() {
    return CATALOG.client;
  }
}
