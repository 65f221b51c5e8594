package floeberg;

import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs each argument as a statement of Flink SQL, and prints the rows of its queries. */
public final class Statements {
  private Statements() {}

  public static void main(String[] statements) {
    try {
      TableEnvironment flink = TableEnvironment.create(LocalCluster.settings());
      for (String statement : statements) {
        TableResult result = flink.executeSql(statement);
        if (statement.startsWith("SELECT")) {
          result.collect().forEachRemaining(System.out::println);
        } else {
          result.await();
        }
      }
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }
}
